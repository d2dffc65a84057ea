"""Two tissues with k4 or K1/k2 held, and their binding, against SciPy's fit of the equations."""

import pickle

import numpy as np
import pytest

from gpukin import InputError, Status, TwoTissue
from tests import cases
from validation import truth
from validation.delayed_tissues import Scan, noisy

SCAN = Scan.of("33 frames, from 15 s", "usual")
TRUE = {"K1": 0.3, "k2": 0.2, "k3": 0.08, "k4": 0.04, "VB": 0.06, "delay": 14}
HELD = [{"k4": 0.05}, {"vnd": 1.3}, {"k4": 0.05, "vnd": 1.3}, {"irreversible": True, "vnd": 1.3}]
FREE = [{"vb": 0.06}, {"vb": "fit"}, {"vb": "fit", "delay": "each"}]


def test_the_binding_ratio_and_the_specific_volume(backend):
    curves = truth.measured(truth.FRAMES, 0.3, 0.2, [0.08, 0.02], 0.04)
    fit = cases.model("2tc").fit(curves, backend)
    np.testing.assert_allclose(fit["k3k4"], [2, 0.5], rtol=0.01)
    np.testing.assert_allclose(fit["VS"], [3, 0.75], rtol=0.01)


@pytest.mark.parametrize("free", FREE, ids=str)
@pytest.mark.parametrize("held", HELD, ids=str)
def test_the_fit_is_scipys_under_the_same_constraint(held, free, rng):
    """The held values are not the true ones, so a fit that ignored them would differ."""
    true = TRUE | {"k4": 0.04 * ("irreversible" not in held), "delay": 14 * ("delay" in free)}
    (curve,) = noisy(SCAN.frames, SCAN.curve(**true)[None], 0.01, rng)
    model = TwoTissue(SCAN.frames, SCAN.blood, **held, **free)
    fit = model.fit(curve, "numpy")

    def rates(**fitted):
        tied = {"K1": held["vnd"] * fitted["k2"]} if "vnd" in held else {}
        return {"k4": held.get("k4", 0), "VB": 0.06} | fitted | tied

    names = [name for name in true if name in fit and not (name == "K1" and "vnd" in held)]
    starts = {name: [true[name]] for name in names}
    squares, expected = SCAN.least_squares(curve, model.weights, starts, rates)
    assert model.problem.solver.unknowns == len(names)
    assert (model.predict(fit) - curve) ** 2 @ model.weights == pytest.approx(squares, rel=5e-3)
    for name in rates(**expected).keys() & fit.keys():
        assert fit[name] == pytest.approx(rates(**expected)[name], rel=0.01), name


def test_the_kernel_matches_the_twin_with_a_held_volume_and_a_delay(compiled, rng):
    model = TwoTissue(SCAN.frames, SCAN.blood, vb="fit", delay="each", vnd=1.5)
    tacs = noisy(SCAN.frames, np.tile(SCAN.curve(**TRUE), (100, 1)), 0.02, rng)
    cases.assert_fits_agree(model.fit(tacs, compiled), model.fit(tacs, "numpy"))


@pytest.mark.parametrize("held", [{"k4": 0.04}, {"vnd": 1.5}], ids=str)
def test_marks_and_the_bootstrap_follow_the_true_scatter(held, rng):
    model = TwoTissue(SCAN.frames, SCAN.blood, vb="fit", **held)
    clean = SCAN.curve(**TRUE | {"delay": 0})
    curves = clean + 0.05 * rng.standard_normal((300, len(clean))) / np.sqrt(model.weights)
    fits = model.fit(curves, "numpy")
    found = model.bootstrap(curves[:10], 30, method="residual", backend="numpy")
    for name in fits.marked:
        scatter = fits[name].std()
        assert np.mean(found[name].se) == pytest.approx(scatter, rel=0.25), name
        turning = (0.05 * fits[name].mean() / 3 / scatter) ** 2 / (
            1 + 4 / model.problem.solver.freedom
        )
        assert not model.fit(clean, "numpy", least_variance=turning / 1.4).undetermined[name]
        assert model.fit(clean, "numpy", least_variance=turning * 1.4).undetermined[name]


def test_the_reference_gives_the_volume():
    reference = SCAN.curve(0.24, 0.16, VB=0.05)
    target, thin = SCAN.curve(0.3, 0.2, 0.08, 0.04, VB=0.05), SCAN.curve(0.2, 0.2, VB=0.05)
    model = TwoTissue(SCAN.frames, SCAN.blood, reference=reference, vnd="reference")
    fit = model.fit([target, thin], "numpy")
    assert model.vnd == pytest.approx(1.5, rel=1e-3)
    assert fit["BPND"][0] == pytest.approx(2, rel=0.01)
    assert fit["BPND"][0] == pytest.approx(fit["k3k4"][0])
    assert list(fit.status) == [Status.OK, Status.AT_BOUND]  # a VT under VND cannot be fitted
    for copy in (pickle.loads(pickle.dumps(model)), model.changed(reference=None)):
        assert copy.fit(target, "numpy")["VS"] == pytest.approx(fit["VS"][0])
    trapping = model.changed(irreversible=True).fit(SCAN.curve(0.3, 0.2, 0.05, VB=0.05), "numpy")
    assert trapping["Ki"] == pytest.approx(0.06, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k4": 0}, "irreversible"),
        ({"k4": np.nan}, "k4 must be"),
        ({"k4": 0.1, "irreversible": True}, "not both"),
        ({"vnd": -1}, "vnd must be"),
        ({"vnd": "cerebellum"}, "vnd must be"),
        ({"vnd": "reference"}, "needs a reference"),
    ],
)
def test_impossible_values_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        TwoTissue(SCAN.frames, SCAN.blood, **settings)
