import numpy as np
import pytest

from gpukin import InputError
from gpukin.models.registry import MODELS
from tests import cases, coverage, truth

VALID = [name for name, kind in MODELS.items() if not kind.no_bootstrap]


@pytest.mark.parametrize("weights", coverage.WEIGHTS.values())
@pytest.mark.parametrize("level", coverage.LEVELS)
@pytest.mark.parametrize("name", ["1tc", "srtm", "mrtm2"])
def test_intervals_cover_the_truth(name, level, weights, compiled):
    covered, error_ratio = coverage.measure(name, level, weights, backend=compiled)
    assert 0.92 <= covered <= 0.97
    assert error_ratio == pytest.approx(1, abs=0.15)


def test_a_library_interval_covers_its_own_rounding(compiled):
    assert coverage.measure("1tcni", 0.005, "decay", 200, backend=compiled)[0] >= 0.95


@pytest.mark.parametrize("method", ["wild", "residual"])
@pytest.mark.parametrize("name", [*VALID, "2tc vb", "mrtm2 late"])
def test_a_seed_gives_the_same_replicates_on_every_backend(name, method, compiled):
    model, tacs = cases.model(name), cases.curves(name, 20, level=0.03)
    count = 20 + (method == "wild")  # a median of an even and of an odd number
    got, twin = (
        model.bootstrap(tacs, count, 3, method=method, backend=b) for b in (compiled, "numpy")
    )
    main = next(iter(got))
    for statistic, values in vars(got[main]).items():
        near = np.isclose(values, getattr(twin[main], statistic), rtol=0.01, atol=1e-5)
        assert near.mean() >= 0.85, statistic
    assert not np.array_equal(
        model.bootstrap(tacs, count, 4, backend=compiled)[main].se, got[main].se
    )


def test_chunks_threads_and_neighbours_change_no_bit(compiled, monkeypatch):
    model, tacs = cases.model("srtm"), cases.curves("srtm", 1500)
    expected = model.bootstrap(tacs, 30, backend=compiled)
    monkeypatch.setenv("GPUKIN_THREADS", "1")
    got = model.bootstrap(np.asfortranarray(tacs[:0:-7]), 30, backend=compiled)
    for name in expected:
        for statistic, values in vars(got[name]).items():
            np.testing.assert_array_equal(values, getattr(expected[name], statistic)[:0:-7])


@pytest.mark.parametrize("name", ["mrtm", "1tcni"])
def test_statistics_are_those_of_refitting_each_replicate(name, compiled):
    model, tacs = cases.model(name), cases.curves(name, 30, level=0.15).astype(float)
    replicates = model.resampling(50, 0, "wild")[0].replicate(tacs.T).T + model.problem.offset
    refits = model.fit(replicates, "numpy")
    for key, spread in model.bootstrap(tacs, 50, backend=compiled).items():
        deviations = np.abs(refits[key] - np.median(refits[key], axis=1, keepdims=True))
        np.testing.assert_allclose(spread.se, np.std(refits[key], axis=1, ddof=1), 5e-3, 1e-6)
        np.testing.assert_allclose(spread.mad, np.median(deviations, axis=1), 5e-3, 1e-6)


def test_failures_are_counted_and_bad_voxels_get_nothing(backend, monkeypatch):
    monkeypatch.setattr("gpukin.solvers.descent._ITERATIONS", 5)
    tacs = cases.curves("2tc", 24, level=0.2).reshape(2, 12, -1)
    tacs[0, 0], tacs[0, 1, 5] = 0, np.nan
    result = cases.model("2tc").bootstrap(tacs, 20, backend=backend)
    assert result.failed.shape == (2, 12)
    assert 0 < result.failed[1].sum() < 240
    assert np.isnan([values[0, :2] for values in vars(result["VT"]).values()]).all()
    np.testing.assert_array_equal(np.isnan(result["VT"].se[1]), result.failed[1] >= 10)


@pytest.mark.parametrize(
    ("name", "changes", "replicates", "message"),
    [
        ("lega", {}, 100, "too few residuals"),
        ("suvr", {}, 100, "not noise"),
        ("logan", {"tstar": truth.FRAMES.mid[-8]}, 100, "8 frames are fitted"),
        ("srtm", {}, 1, "replicates must be 10 to"),
    ],
)
def test_an_invalid_bootstrap_says_why(name, changes, replicates, message):
    with pytest.raises(InputError, match=message):
        cases.model(name, **changes).bootstrap(cases.curves(name, 1), replicates)
