"""`gpukin bids`, on one process and on a cluster."""

import json
import os
import random
import signal
import time

import numpy as np
import pytest

from tests.files.study import (
    Study,
    gpukin,
    load_image,
    load_table,
    numbers,
    only,
    refused,
    run,
    save_image,
    save_sidecar,
    save_table,
    save_tacs,
)
from tests.files.test_machines import finish, start
from validation import truth

OPTIONS = "--model", "srtm2", "--reference", "cerebellum", "--no-report"


@pytest.fixture
def raw(tmp_path, rng):
    """Six scans as PETPrep leaves them, their sidecars without injection. The last binds more."""
    study, root = Study(tmp_path), tmp_path / "raw"
    derived = root / "derivatives" / "petprep"
    for folder in (root, derived):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "dataset_description.json").write_text("{}")
    starts = (study.frames.start * 60 + 30).tolist()
    save_sidecar(root / "pet.json", study.frames, InjectionStart=30, FrameTimesStart=starts)
    for i in range(1, 7):
        (folder := derived / f"sub-0{i}" / "ses-a" / "pet").mkdir(parents=True)
        name, curves = f"sub-0{i}_ses-a", study.curves[[0, 1, 2 + (i == 6), 3]]
        noisy = np.float32(truth.noisy(study.frames, curves[study.labels], 0.01, rng))
        save_image(folder / f"{name}_desc-preproc_pet.nii.gz", noisy)
        (folder / f"{name}_desc-preproc_pet.json").write_text(
            json.dumps({"FrameTimesStart": starts})
        )
        save_image(folder / f"{name}_desc-brain_mask.nii.gz", np.uint8(study.labels > 1))
        save_tacs(
            folder / f"{name}_desc-preproc_seg-gtm_tacs.tsv",
            study.frames,
            {"Cortex": curves[2], "Putamen": curves[3]},
            30,
        )
        save_tacs(
            folder / f"{name}_desc-preproc_label-cerebellum_tacs.tsv",
            study.frames,
            {"cerebellum": curves[1]},
            30,
        )
    return root


def contents(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }


def test_images_and_curves_then_the_group(raw, tmp_path):
    out = tmp_path / "out"
    assert gpukin("bids", raw, out, "participant", *OPTIONS, "--dry-run").count("to fit") == 12
    assert not out.exists()
    assert "12 fitted" in gpukin("bids", raw, out, "participant", *OPTIONS)
    bpnd = load_image(out / "sub-01/ses-a/pet/sub-01_ses-a_model-SRTM2_meas-BPND_mimap.nii.gz")
    np.testing.assert_allclose(bpnd[[1, 3, 5], 1, 1], [np.nan, 1, 3], 0.05)
    description = json.loads((out / "dataset_description.json").read_text())
    assert (description["DatasetType"], description["GeneratedBy"][0]["Name"]) == (
        "derivative",
        "gpukin",
    )

    said = gpukin("bids", raw, out, "group")
    assert said.count("is unusual in its median BPND") == said.count("sub-06") == 2
    table = load_table(out / "group_kinpar.tsv")
    assert table["participant_id"][::2] == [f"sub-0{i}" for i in range(1, 7)]
    np.testing.assert_allclose(numbers(table["BPND"])[:2], [1, 3], 0.01)
    assert "sub-06" in (out / "group_report.html").read_text()
    assert "another data set" in refused("bids", raw, raw, "participant", *OPTIONS)


def test_a_corrected_table_gets_the_corrected_reference(raw, tmp_path):
    for path in list(raw.rglob("sub-01*_tacs.tsv")):
        doubled = {k: v if "frame" in k else 2 * numbers(v) for k, v in load_table(path).items()}
        save_table(path.with_name(path.name.replace("desc-", "pvc-gtm_desc-")), doubled)
    gpukin("bids", raw, tmp_path / "o", "participant", *OPTIONS, "--inputs", "curves")
    gpukin("bids", raw, tmp_path / "o", "group", "--participant-label", "01", "--no-report")
    np.testing.assert_allclose(
        numbers(load_table(tmp_path / "o/group_kinpar.tsv")["BPND"]), [1, 3] * 2, 0.01
    )


def test_filters_and_a_settings_file(raw, tmp_path):
    (config := tmp_path / "s.toml").write_text(
        'model = "mrtm2"\nreference = "cerebellum"\ninputs = "curves"'
    )
    command = "bids", raw, tmp_path / "out", "participant", "--config", config, "--dry-run"
    listed = gpukin(
        *command, "--participant_label", "02", "sub-04", "--session-label", "a", "--model", "srtm"
    )
    assert listed.splitlines() == [
        f"sub-0{i}_ses-a_desc-preproc_seg-gtm_tacs_srtm: to fit" for i in (2, 4)
    ]
    assert "no scan of sub-2" in refused(*command, "--participant-label", "2")
    config.write_text("tstart = 3")
    assert "s.toml: there is no setting 'tstart'" in refused(*command)


def test_a_bad_scan_stops_no_other_and_a_rerun_redoes_only_what_changed(raw, tmp_path):
    command = "bids", raw, tmp_path / "out", "participant", *OPTIONS
    bad = only(raw, "sub-03*_pet.nii.gz")
    good = bad.read_bytes()
    bad.write_bytes(good[:2000])
    code, _, errors = run(*command)
    assert code == 1
    assert "11 fitted, 0 skipped as done already, 1 failed" in errors
    assert "sub-03_ses-a_desc-preproc_pet.nii.gz: the file is truncated" in errors
    assert "sub-03_ses-a_desc-preproc_pet_srtm2 has no results" in gpukin(
        "bids", raw, tmp_path / "out", "group"
    )

    bad.write_bytes(good)
    assert "1 fitted, 11 skipped" in gpukin(*command)
    only(tmp_path / "out", "sub-01*R1_mimap.nii.gz").unlink()
    reference = only(raw, "sub-02*cerebellum_tacs.tsv")
    reference.write_text(reference.read_text() + "\n")
    assert "3 fitted, 9 skipped" in gpukin(*command)
    assert "12 fitted" in gpukin(*command, "--bootstrap", 20)
    assert "12 fitted" in gpukin(*command)
    assert not list((tmp_path / "out").rglob("*desc-se*"))


def test_a_run_killed_at_random_moments_ends_with_the_same_files(raw, tmp_path):
    finish(start("bids", raw, tmp_path / "calm", "participant", *OPTIONS))
    out, draw = tmp_path / "killed", random.Random(0)
    for _ in range(5):
        before, process = (
            len(list(out.glob("logs/sub*"))),
            start("bids", raw, out, "participant", *OPTIONS),
        )
        while process.poll() is None and len(list(out.glob("logs/sub*"))) == before:
            time.sleep(0.002)
        time.sleep(draw.uniform(0, 0.03))
        process.kill()
        process.communicate()
    finish(start("bids", raw, out, "participant", *OPTIONS))
    assert contents(out) == contents(tmp_path / "calm")


def test_a_cluster_gives_the_serial_files_even_if_a_worker_is_killed(raw, tmp_path):
    from distributed import Client, LocalCluster

    options = *OPTIONS, "--bootstrap", 5000
    gpukin("bids", raw, tmp_path / "serial", "participant", *options)
    out = tmp_path / "shared"
    with (
        LocalCluster(2, 1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())
        process = start(
            "bids", raw, out, "participant", *options, "--scheduler", cluster.scheduler_address
        )
        while process.poll() is None and not list(out.glob("logs/sub*")):
            time.sleep(0.002)
        os.kill(victim, signal.SIGKILL)
        assert len(list(out.glob("logs/sub*"))) < 12
        finish(process)
    assert contents(out) == contents(tmp_path / "serial")


def test_local_jobs_give_the_serial_simulation(tmp_path):
    (study := tmp_path / "s.toml").write_text(
        'study = "recovery"\nmodels = ["mrtm2"]\nnoise = [0.05, 0.1]\ncurves = 1000'
    )
    for jobs in (1, 2):
        finish(start("simulate", study, "-o", tmp_path / str(jobs), "--jobs", jobs, "--no-report"))
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    missing = "import sys; sys.modules['distributed'] = None"
    assert "pip install" in finish(
        start("simulate", study, "-o", tmp_path / "3", "--jobs", 2, before=missing), 1
    )


def test_mc1_end_to_end(data, tmp_path):
    options = "--model", "logan", "--tstar", 30, "--vb", 0, "--delay", 0, "--no-report"
    gpukin("bids", data / "mc1", tmp_path, "participant", *options)
    gpukin("bids", data / "mc1", tmp_path, "group")
    table = load_table(tmp_path / "group_kinpar.tsv")
    putamen = numbers(table["VT"])[np.array(table["name"]) == "Left-Putamen"]
    np.testing.assert_allclose(putamen, [1.950, 2.167, 2.145, 2.122], 0.01)
    assert "other blood files state" in (tmp_path / "group_report.html").read_text()
