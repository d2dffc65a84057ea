"""The check that blood was corrected for decay, and only once."""

import numpy as np

from gpukin.blood.agreement import late_clearance
from gpukin.core.input_function import InputFunction
from gpukin.scan.checks.blood_trial import Trial
from gpukin.scan.checks.check import Fault

# How fast the late activity falls, in units of the nuclide's rate of decay. Corrected activity
# rises at most slowly, so uncorrected blood falls nearly as fast as its nuclide, or faster.
_SLOWEST_IF_UNCORRECTED = 0.75
_FASTEST_IF_TWICE = -0.25
# Per minute. Once the bolus has spread, parent and metabolites together seldom leave blood faster.
_FASTEST_CLEARANCE = 0.025
_SPREAD_BY = 40  # minutes that the samples must last to show that

# Ratios of misfits.
_MARKEDLY = 2
_ABOUT_AS_WELL = 1.5
_MOST_ERROR = 0.05  # the share by which the main outcome may be off
_NEARBY_DELAYS = np.linspace(-8, 8, 5) / 60  # minutes


def find_wrong_decay(trial: Trial) -> Fault | None:
    """Find blood that fits its scan better with one correction for decay more, or one less."""
    half_life = trial.scan.frames.half_life
    if half_life is None or not trial.has_frames:
        return None
    rate, decay = _clearance(trial), np.log(2) / half_life
    if rate > _SLOWEST_IF_UNCORRECTED * decay:
        other = trial.blood.decayed(-half_life)
        is_too_fast = _FASTEST_CLEARANCE < decay and trial.scan.frames.end[-1] > _SPREAD_BY
        gain = _gain(trial, other) or (is_too_fast and _fits_as_well(trial, other))
        change, trend = "corrected for decay", f"falls by {rate:.1%}"
        remedy = "If it was not corrected, give --blood-decay uncorrected."
    elif rate < _FASTEST_IF_TWICE * decay:
        other = trial.blood.decayed(half_life)
        gain = _gain_by_any_mixture(trial, other)
        change, trend = "one correction for decay is undone", f"rises by {-rate:.1%}"
        remedy = "If it was corrected twice, correct it once, and leave out --blood-decay."
    else:
        return None
    if not gain:
        return None
    shift = trial.shift([other.delayed(trial.delay)])
    if abs(shift.share) <= _MOST_ERROR:
        return None
    return Fault(
        f"{trial.files} fits the scan better once {change}: {gain}. Its late activity {trend} a "
        f"minute, and the nuclide decays by {decay:.1%}. The change moves {shift}.",
        f"Check how the blood was corrected. {remedy}",
    )


def _clearance(trial: Trial) -> float:
    """The late rate of fall of all activity: in whole blood, or else in plasma."""
    blood, step = trial.blood, trial.prepared.steps.get("parent fraction")
    if blood.whole_blood is not None:
        return late_clearance(blood.time, blood.whole_blood)
    fraction = step.shape(blood.time) if step else 1
    return late_clearance(blood.time, np.nan_to_num(blood.plasma / fraction, posinf=0))


def _gain(trial: Trial, other: InputFunction) -> str:
    """Say how the other blood fits markedly better, if it does."""
    tissue, delays = trial.tissue_of(trial.scan.high_binding), trial.fitted_delay + _NEARBY_DELAYS
    trapping = trial.outcome == "Ki"
    after = tissue.simplest_misfit(other, delays, trapping)
    before = tissue.simplest_misfit(trial.blood, delays, trapping)
    if before < after:
        return ""
    if before > _MARKEDLY * after and after < _MARKEDLY * tissue.whole_misfit(trial.blood, delays):
        return _fall("the simplest kinetics", before, after)
    return _gain_by_any_mixture(trial, other)


def _gain_by_any_mixture(trial: Trial, other: InputFunction) -> str:
    delays = trial.fitted_delay + _NEARBY_DELAYS
    before = trial.tissue.whole_misfit(trial.blood, delays)
    after = trial.tissue.whole_misfit(other, delays)
    return _fall("any kinetics", before, after) if before > _MARKEDLY * after else ""


def _fits_as_well(trial: Trial, other: InputFunction) -> str:
    """Say how the other blood fits better, if it does at all.

    That is evidence where the nuclide decays fast: sound blood, corrected again, is far too high.
    """
    tissue, delays = trial.tissue, trial.fitted_delay + _NEARBY_DELAYS
    if tissue.whole_misfit(other, delays) > _ABOUT_AS_WELL * tissue.whole_misfit(
        trial.blood, delays
    ):
        return ""
    before = tissue.simplest_misfit(trial.blood, delays, trial.outcome == "Ki")
    after = tissue.simplest_misfit(other, delays, trial.outcome == "Ki")
    return _fall("the simplest kinetics", before, after) if after < before else ""


def _fall(kinetics: str, before: float, after: float) -> str:
    return f"the misfit of {kinetics} falls from {before:.2%} to {after:.2%}"
