"""`--delay each`, `--k4` and `--vnd` with arterial samples, from files to tables."""

import numpy as np
import pytest

from gpukin import fit_scan
from gpukin.analysis.outliers import summarise_fit, tabulate_scans
from tests.files.study import (
    gpukin,
    load_table,
    numbers,
    only,
    refused,
    save_sidecar,
    save_table,
    save_tacs,
)
from validation.delayed_tissues import TIME, Scan

SCAN = Scan.of("42 frames, from 5 s", "usual")
K3, DELAYS = {"Reference": 0, "Cortex": 0.04, "Putamen": 0.08}, np.array([0.0, 4, 9])


def files(folder, lag=0):
    """The arguments for a table of regions, and for samples that lag by so many seconds."""
    curves = {
        name: SCAN.curve(0.3, 0.2, k3, 0.04, VB=0.05, delay=delay)
        for (name, k3), delay in zip(K3.items(), DELAYS, strict=True)
    }
    save_sidecar(folder / "sub-01_tacs.json", SCAN.frames, Units="kBq/mL")
    values = SCAN.values[::5]
    columns = {"plasma_radioactivity": values, "whole_blood_radioactivity": values}
    blood = save_table(folder / "sub-01_blood.tsv", {"time": 60 * TIME[::5] + lag, **columns})
    return save_tacs(folder / "sub-01_tacs.tsv", SCAN.frames, curves), blood


@pytest.mark.parametrize("lag", [0, 22])
def test_the_delay_is_the_total_even_if_the_samples_lag_beyond_its_range(lag, tmp_path):
    tacs, blood = files(tmp_path, lag)
    options = "--delay", "each", "--k4", 0.04, "--vnd", "reference", "--reference", "Reference"
    quick = "--backend", "numpy", "--no-report"
    gpukin("fit", "2tc", tacs, "--blood", blood, *options, *quick, "-o", tmp_path / "out")
    table = load_table(only(tmp_path / "out", "*kinpar.tsv"))
    np.testing.assert_allclose(numbers(table["delay"]), DELAYS - lag, atol=0.1)
    np.testing.assert_allclose(numbers(table["VS"]), [0, 1.5, 3], atol=0.03)


def test_a_study_summarises_a_delay_each(tmp_path):
    tacs, blood = files(tmp_path)
    options = {"blood": blood, "delay": "each", "backend": "numpy"}
    summary = summarise_fit(fit_scan("1tc", tacs, **options).findings)
    assert tabulate_scans({"sub-01": summary}).columns["scan"] == ["sub-01"]


def test_other_models_refuse_a_delay_each(tmp_path):
    tacs, blood = files(tmp_path)
    message = refused("fit", "ma1", tacs, "--blood", blood, "--delay", "each", "-o", tmp_path / "o")
    assert "Use 1tc or 2tc" in message
