"""The two levels of `gpukin bids`: the log, common settings, and runs that meet or break."""

import json
import shutil

import numpy as np
import pytest

from tests.files.study import (
    gpukin,
    load_table,
    numbers,
    refused,
    run,
    save_sidecar,
    save_table,
    save_tacs,
)
from tests.files.test_machines import finish, start
from tests.files.test_studies import contents
from validation import truth

LOGAN = "--model", "logan-ref", "--reference", "Cerebellum", "--no-report"


@pytest.fixture
def bids(study, tmp_path, rng):
    """Makes the command for four noisy tables, of which the last has a gap between its frames."""
    save_sidecar(tmp_path / "raw/pet.json", study.frames)
    for i in range(1, 5):
        curves = truth.noisy(study.frames, study.curves[1:], 0.02, rng)
        regions = dict(zip(study.regions, curves, strict=True))
        path = save_tacs(tmp_path / f"raw/sub-0{i}_tacs.tsv", study.frames, regions)
    rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join(rows[:-4] + rows[-3:]))
    return lambda level, *options, out="out": (
        "bids",
        tmp_path / "raw",
        tmp_path / out,
        level,
        *(LOGAN if level == "participant" else ["--no-report"]),
        *options,
    )


def test_each_scan_is_told_and_logged(bids, tmp_path):
    (tmp_path / "raw/sub-02_tacs.tsv").write_text("nothing")
    errors = run(*bids("participant"))[2]
    log = (tmp_path / "out/logs/participant.log").read_text()
    assert "[1/4] sub-01_tacs_logan-ref: fitted" in errors
    for text in (errors, log):
        assert "sub-02_tacs_logan-ref: failed: " in text
        assert "sub-04_tacs_logan-ref: fitted\n    A gap of" in text
    assert "[4/4] sub-04_tacs_logan-ref: done already" in run(*bids("participant"))[2]
    assert (tmp_path / "out/logs/participant.log").read_text() == log


@pytest.mark.parametrize("old_logs", [False, True])
@pytest.mark.parametrize(
    "change", [("--tstar", 30), ("--reference", "Cortex"), ("--window", "0:60"), ("--k2prime", 0.1)]
)
def test_the_group_level_refuses_mixed_settings(bids, tmp_path, change, old_logs):
    gpukin(*bids("participant", "--tstar", 20))
    gpukin(*bids("participant", "--tstar", 20, *change, "--participant-label", "03"))
    for path in tmp_path.glob("out/logs/sub-0[12]*") if old_logs else ():
        log = json.loads(path.read_text())
        path.write_text(json.dumps({key: log[key] for key in ("Files", "Summary")}))
    said = refused(*bids("group"))
    assert f"{change[0]} is " in said
    assert "for sub-03_tacs." in said
    assert "Gathered 3" in gpukin(*bids("group", "--participant-label", "01", "02", "04"))
    assert f"{change[0]} is " in gpukin(*bids("group", "--per-scan", change[0][2:]))


def test_the_same_settings_in_other_words_are_gathered(bids, study, tmp_path):
    gpukin(*bids("participant"))
    same = "--weights", "uniform", "--backend", "numpy", "--vb", 0.1, "--sidecar", study.sidecar
    gpukin(*bids("participant", *same, "--participant-label", "01"))
    assert "Gathered 4" in gpukin(*bids("group"))
    for i in ("01", "02"):
        own = save_tacs(tmp_path / f"sub-{i}_ref.tsv", study.frames, {"ref": study.curves[1]})
        gpukin(*bids("participant", "--reference", own, "--participant-label", i, out="own"))
    assert "Gathered 2" in gpukin(*bids("group", out="own"))


def test_the_group_level_leaves_out_deleted_scans(bids, tmp_path):
    gpukin(*bids("participant"))
    (tmp_path / "raw/derivatives/old").mkdir(parents=True)
    shutil.move(tmp_path / "raw/sub-02_tacs.tsv", tmp_path / "raw/derivatives/old")
    assert "sub-02_tacs_logan-ref is left out" in gpukin(*bids("group"))
    subjects = set(load_table(tmp_path / "out/group_kinpar.tsv")["participant_id"])
    assert subjects == {"sub-01", "sub-03", "sub-04"}
    assert "none of the scans" in refused("bids", tmp_path / "out", tmp_path / "out", "group")


def test_one_tstar_and_one_k2prime_for_the_study(bids, tmp_path):
    gpukin(*bids("participant"))
    assert "--common k2prime" in gpukin(*bids("group"))
    own = numbers(load_table(tmp_path / "out/group_scans.tsv")["k2prime"])

    common = "participant", "--common", "tstar,k2prime"
    assert gpukin(*bids(*common, "--dry-run")).count("to fit") == 4
    assert "4 fitted" in gpukin(*bids(*common))
    assert gpukin(*bids(*common, "--dry-run")).count("done already") == 4
    assert "4 skipped" in gpukin(*bids(*common))
    for label in ("03", "01", "04", "02"):
        assert "1 fitted" in gpukin(*bids(*common, "--participant-label", label, out="array"))
    assert contents(tmp_path / "array").items() <= contents(tmp_path / "out").items()

    assert "--common" not in gpukin(*bids("group"))
    scans = load_table(tmp_path / "out/group_scans.tsv")
    np.testing.assert_allclose(numbers(scans["k2prime"]), np.median(own), 1e-3)
    latest = max(json.loads(p.read_text())["Value"] for p in tmp_path.glob("out/logs/tstar/*"))
    start = truth.FRAMES.start[np.isclose(truth.FRAMES.mid, latest)]
    np.testing.assert_allclose(numbers(scans["tstar"]), start[0], atol=1e-3)
    about = json.loads(next(tmp_path.glob("out/sub-01/pet/*.json")).read_text())
    assert about["SettingOrigins"]["k2prime"] == "common: the median of the study's 4 estimates"
    bpnd = numbers(load_table(tmp_path / "out/group_kinpar.tsv")["BPND"])
    np.testing.assert_allclose(bpnd[2::3], 3, 0.1)


def test_each_tracer_has_its_own_common_value(bids, study, tmp_path):
    for i, tracer in enumerate(["[11C]DASB", "dasb", "C11-DASB", "raclopride"], 1):
        (tmp_path / f"raw/sub-0{i}_pet.json").write_text(json.dumps({"TracerName": tracer}))
    gpukin(*bids("participant", "--common", "k2prime"))
    assert "Gathered 4" in gpukin(*bids("group"))
    k2prime = load_table(tmp_path / "out/group_scans.tsv")["k2prime"]
    assert k2prime[0] == k2prime[1] == k2prime[2] != k2prime[3]


def test_identical_runs_started_together(bids, tmp_path):
    options = "participant", "--common", "k2prime", "--bootstrap", 2000
    gpukin(*bids(*options, out="alone"))
    said = [finish(process) for process in [start(*bids(*options)) for _ in range(3)]]
    assert "".join(said).count(": fitted") == 4
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


@pytest.mark.parametrize("lives", [0, 1])
def test_local_workers_that_all_die(bids, tmp_path, lives):
    """Each new Python ends at once; or, with a life, once the first workers have been killed."""
    (tmp_path / "sitecustomize.py").write_text(
        f"""
import os, sys, threading, time
if "--multiprocessing-fork" in sys.argv:
    if {not lives} or os.path.exists({str(tmp_path / "dead")!r}):
        os._exit(1)
    def die():
        while "gpukin" not in sys.modules:
            time.sleep(0.001)
        open({str(tmp_path / "dead")!r}, "w").close()
        os._exit(1)
    threading.Thread(target=die, daemon=True).start()
"""
    )
    path = f"import os; os.environ['PYTHONPATH'] = {str(tmp_path)!r}"
    command = bids("participant", "--jobs", 2, "--worker-wait", 3)
    assert "the workers of --jobs died" in finish(start(*command, before=path), 1)
    assert "4 fitted" in gpukin(*bids("participant"))


def test_a_scheduler_without_workers(bids):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        options = "--scheduler", cluster.scheduler_address, "--worker-wait", 1
        assert "had no worker for 1 s" in refused(*bids("participant", *options))


def test_another_study_with_the_same_names_does_not_replace_the_first(bids, study, tmp_path):
    gpukin(*bids("participant"))
    table = next(tmp_path.glob("out/sub-01/**/*_kinpar.tsv"))
    before = table.read_bytes()
    save_sidecar(tmp_path / "other/pet.json", study.frames)
    save_tacs(tmp_path / "other/sub-01_tacs.tsv", study.frames, study.regions)
    code, _, errors = run("bids", tmp_path / "other", tmp_path / "out", "participant", *LOGAN)
    assert code == 1
    assert "another sub-01_tacs.tsv" in errors
    assert table.read_bytes() == before


def test_the_group_level_sees_that_a_file_of_the_study_was_edited(bids, tmp_path):
    for members, chosen in (("Cerebellum", ()), ("Cortex", ("--participant-label", "03"))):
        regions = save_table(tmp_path / "regions.tsv", {"name": ["Ref"], "members": [members]})
        gpukin(*bids("participant", "--regions", regions, "--reference", "Ref", *chosen))
    assert "--regions is regions.tsv (checksum " in refused(*bids("group"))


def test_the_group_level_leaves_out_a_scan_that_has_changed(bids, study, tmp_path):
    gpukin(*bids("participant"))
    save_tacs(tmp_path / "raw/sub-02_tacs.tsv", study.frames, study.regions)
    assert "its scan has changed" in gpukin(*bids("group"))
    fitted = load_table(tmp_path / "out/group_kinpar.tsv")["participant_id"]
    assert set(fitted) == {"sub-01", "sub-03", "sub-04"}
