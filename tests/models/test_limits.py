"""What a model cannot know is flagged, left out, or counted in its error."""

import numpy as np
import pytest

import gpukin as gk
from gpukin import Status
from gpukin.models.model import setting
from validation import models, truth
from validation.truth import FRAMES


def test_basis_pursuit_beyond_its_library_is_at_bound(backend):
    k2 = np.array([0.001, 0.003, 0.02, 0.1, 0.5, 8])
    fit = models.model("basis-pursuit").fit(truth.measured(FRAMES, 0.3, k2), backend)
    beyond = (k2 < 0.005) | (k2 > 3)
    assert fit.status.tolist() == np.where(beyond, Status.AT_BOUND, Status.OK).tolist()
    assert fit["VT"][~beyond] == pytest.approx(0.3 / k2[~beyond], rel=0.02)


@pytest.mark.parametrize("name", ["mrtm", "mrtm2"])
def test_mrtm_gives_no_delivery_after_a_tstar(name, backend):
    curve, late = truth.target(FRAMES, 0.9, 2), models.model(name, tstar=20)
    assert {"R1", "k2"} <= set(models.model(name).fit(curve, backend))
    fit = late.fit(curve, backend)
    assert not {"R1", "k2"} & {*fit, *late.bootstrap(curve, 20, backend=backend)}
    assert fit["BPND"] == pytest.approx(2, rel=0.01)
    assert late.predict(fit)[-5:] == pytest.approx(curve[-5:], rel=0.01)


@pytest.mark.parametrize("name", ["VT", "K1", "k2"])
@pytest.mark.parametrize("typical_k2", [0.015, 0.06, 0.25])
def test_the_error_of_1tcni_includes_its_grid(name, typical_k2):
    rng = np.random.default_rng(0)
    k2 = typical_k2 * np.geomspace(0.7, 1.4, 200)
    tacs = truth.noisy(FRAMES, truth.measured(FRAMES, 0.3, k2), 0.002, rng)
    result = models.model("1tcni").bootstrap(tacs, 50, backend="numpy")
    true = {"VT": 0.3 / k2, "K1": 0.3, "k2": k2}[name]
    scores = (result.fit[name] - true) / result[name].se
    assert np.sqrt(np.mean(scores**2)) == pytest.approx(1, abs=0.2)


def test_a_negative_volume_is_never_ok(backend):
    corrected_twice = truth.measured(FRAMES, 0.3, 0.05) * 2 ** (FRAMES.mid / truth.HALF_LIFE)
    fit = models.model("logan").fit(corrected_twice, backend)
    assert fit["VT"] < 0
    assert fit.status == Status.ILL_CONDITIONED


def test_a_subclass_cannot_lose_a_setting_by_giving_it_a_plain_default():
    with pytest.raises(TypeError, match="tstar must be declared again"):

        class Late(gk.Logan):
            tstar = 40.0

    class Declared(gk.Logan):
        tstar: float = setting("The first time to fit.", default=40.0)

    assert Declared.settings()["tstar"].default == 40


def test_a_label_is_fit_for_a_file_name():
    with pytest.raises(TypeError, match="letters and digits"):

        class Late(gk.MA1):
            label = "MA1_late"
