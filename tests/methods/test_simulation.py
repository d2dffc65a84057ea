import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import kstest

from gpukin.core.arrays import to_host
from gpukin.forward.kinetics import Competition, bolus, two_tissue
from gpukin.forward.noise import frame_noise, noisy_curves
from gpukin.simulate.anatomy import brain
from gpukin.simulate.phantom import Phantom
from gpukin.solvers.gaussian import threefry
from validation import truth
from validation.truth import TASK_FRAMES as FRAMES


@pytest.mark.parametrize("kinetics", [Competition(), Competition(0.05, 0.2, 300, 0.01, 1, 25)])
def test_the_ode_kernel_matches_solve_ivp(kinetics, backend):
    blood, k, frames = bolus(), kinetics, FRAMES[np.delete(np.arange(33), 12)]
    receptors = k.receptors(3)

    def slope(t, state):
        free, bound, dopamine, _ = state
        vacant = receptors - bound / k.specific_activity - dopamine
        binding = k.kon * vacant * free - k.koff * bound
        level = k.basal + 400 * truth.release(t)
        inflow = 0.16 * np.interp(t, blood.time, blood.plasma) - 0.384 * free
        return [
            inflow - binding,
            binding,
            k.kon_da * vacant * level - k.koff_da * dopamine,
            free + bound,
        ]

    edges = np.unique([frames.start, frames.end])
    start = [0, 0, receptors * k.basal / (k.basal + k.koff_da / k.kon_da), 0]
    areas = solve_ivp(
        slope, (0, edges[-1]), start, "LSODA", edges, rtol=1e-8, atol=1e-8, max_step=0.05
    ).y[3]
    expected = (
        np.interp(frames.end, edges, areas) - np.interp(frames.start, edges, areas)
    ) / frames.duration
    np.testing.assert_allclose(
        k.curves(frames, blood, 0.16, 0.384, 3, 400, (36, 46), backend), expected, 1e-3
    )


def test_the_default_constants_do_what_they_say():
    rest, released = Competition().curves(FRAMES, bolus(), 0.16, 0.384, 3, [0, 400], (36, 46))
    np.testing.assert_allclose(rest, two_tissue(FRAMES, bolus(), 0.16, 0.384, 0.3, 0.1), 0.02)
    assert np.max(1 - released / rest) == pytest.approx(0.1, abs=0.005)


def test_compartment_curves_match_the_ode():
    rates = np.array(
        [[0.3, 0.2, 0, 0], [0.3, 0.2, 0.08, 0], [0.3, 0.2, 0.08, 0.05], [0.3, 0.2, 0, 0.05]]
    ).T
    np.testing.assert_allclose(
        two_tissue(FRAMES, truth.blood(), *rates, vb=0.05), truth.measured(FRAMES, *rates), 2e-3
    )


def test_an_infusion_levels_the_input():
    late = np.interp([60, 90], bolus(105).time, bolus(105).plasma)
    assert late[1] == pytest.approx(late[0], rel=0.1)


def test_threefry_gives_its_published_answers():
    for value, expected in ((0, (0x9D1C5EC6, 0x8BD50731)), (0xFFFFFFFF, (0xFD36D048, 0x2D17272C))):
        counter = np.array([value], np.uint32)
        assert np.ravel(threefry(value << 32 | value, counter, counter)).tolist() == list(expected)


def test_noise_is_normal_independent_and_the_same_everywhere(compiled):
    def draw(count=20_000, seed=2**40 + 5, stream=3, backend=compiled):
        return to_host(noisy_curves(np.zeros(33), np.ones(33), count, seed, stream, backend))

    values = draw()
    np.testing.assert_allclose(values, draw(backend="numpy"), atol=2e-3)
    np.testing.assert_array_equal(values[:77], draw(77))
    assert kstest(values.ravel(), "norm").pvalue > 0.01
    others = np.hstack([values, draw(stream=4), draw(seed=5), np.roll(values, 1, axis=0)])
    assert np.abs(np.corrcoef(others.T) - np.eye(132)).max() < 4.5 / np.sqrt(20_000)


def test_frame_noise_follows_counts_duration_and_decay():
    curve = np.linspace(50, 100, 33)
    counts = curve * FRAMES.duration * 0.5 ** (FRAMES.mid / truth.HALF_LIFE)
    assert np.ptp(frame_noise(FRAMES, curve, 0.1) / curve * np.sqrt(counts)) < 1e-9


def test_the_phantom():
    phantom = Phantom(
        brain((64, 72, 52)), extent="localized", rise=400, whole=False, parkinson=True
    )
    targets, control = (phantom.anatomy.having(role)[phantom.box] for role in ("target", "control"))
    assert phantom.released.sum() == pytest.approx(0.2 * targets.sum(), abs=3)
    assert phantom.drop[phantom.released].mean() > 5 > 0.1 > phantom.drop[control].mean()
    front = np.nonzero(targets)[1]
    assert np.corrcoef(front, phantom.parameters["BPND"][targets])[0, 1] > 0.5

    noise = np.array([to_host(phantom.scan(0, i)[0]) - phantom.clean for i in range(4)])[..., 9]
    relative = noise[:, targets].std() / phantom.clean[targets].mean()
    assert relative == pytest.approx(0.03, rel=0.3)
    assert np.corrcoef(noise[:, 1:].ravel(), noise[:, :-1].ravel())[0, 1] > 0.2
    np.testing.assert_array_equal(to_host(phantom.scan(0, 1)[0]), to_host(phantom.scan(0, 1)[0]))
