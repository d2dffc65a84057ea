"""The checks that blood and tissue were corrected for decay, and only once."""

from dataclasses import dataclass

import numpy as np

from gpukin.blood.agreement import Tissue, late_clearance
from gpukin.core.input_function import InputFunction
from gpukin.scan.checks.blood_trial import Trial
from gpukin.scan.checks.check import Fault

# Corrected activity rises at most slowly, so uncorrected blood falls at this share of its
# nuclide's rate or faster.
_SLOWEST_IF_UNCORRECTED = 0.75
# Rates per minute of parent and metabolites together, once the bolus has spread.
_FASTEST_RISE = 0.012  # that metabolites or an infusion explain
_SLOW_CLEARANCE = 0.003  # which nearly all blood reaches after a bolus
_FAST_CLEARANCE = 0.025  # which is rare
_FASTEST_CLEARANCE = 0.042
_SPREAD_BY = 40  # minutes that a scan must last to show those rates

# Ratios of misfits.
_MARKEDLY = 2
_MARKEDLY_IN_TISSUE = 2.5  # as a correction of displaced tissue can halve its misfit
_CLEARLY = 1.25
_ABOUT_AS_WELL = 1.5
_SIGNIFICANT = 3.5  # z-score of a gain, which noisy blood samples reach in one sound scan of 200
_SOUND_MISFIT = 0.04  # of a curve: scattered samples or a mild displacement can leave this much
_MOST_ERROR = 0.05  # the share by which the main outcome may be off
_NEARBY_DELAYS = np.linspace(-8, 8, 5) / 60  # minutes


@dataclass(frozen=True)
class _Misfits:
    """The misfit of the blood as it is, and of the blood with another correction."""

    kinetics: str
    before: float
    after: float

    @property
    def gain(self) -> float:
        return self.before / self.after

    def is_significant(self, frames: int) -> bool:
        """Whether the gain is beyond chance, if what is left in so many frames is noise."""
        return frames * (self.gain**2 - 1) > _SIGNIFICANT**2

    def __str__(self) -> str:
        return f"the misfit of {self.kinetics} goes from {self.before:.2%} to {self.after:.2%}"


def find_wrong_decay(trial: Trial) -> Fault | None:
    """Find blood that fits its scan better with one correction for decay more, or one less."""
    half_life = trial.scan.frames.half_life
    if half_life is None or not (trial.has_frames and trial.is_sampled):
        return None
    rate, decay = _clearance(trial), np.log(2) / half_life
    if rate > _SLOWEST_IF_UNCORRECTED * decay:
        other = trial.blood.decayed(-half_life)
        misfits = _markedly_better(trial, other, still_clears=rate - decay > _SLOW_CLEARANCE)
        if not misfits and decay > _FAST_CLEARANCE and trial.scan.frames.end[-1] > _SPREAD_BY:
            misfits = _borne(trial, other, rate)
        seems, change, trend = "not to be corrected", "is corrected", f"falls by {rate:.1%}"
        remedy = "If it was not corrected, give --blood-decay uncorrected."
    elif rate < -_FASTEST_RISE:
        other = trial.blood.decayed(half_life)
        misfits = _by_any_kinetics(trial, trial.tissue, other)
        if misfits.gain < _MARKEDLY:
            return None
        seems, change, trend = "to be corrected twice", "decays again", f"rises by {-rate:.1%}"
        remedy = "Correct it only once, and leave out --blood-decay if it is corrected already."
    else:
        return None
    if not misfits or _is_tissue_at_fault(trial, other):
        return None
    shift = trial.shift([other.delayed(trial.delay)])
    if abs(shift.share) <= _MOST_ERROR:
        return None
    return Fault(
        f"{trial.files} seems {seems} for decay. Its late activity {trend} a minute, and the "
        f"nuclide decays by {decay:.1%}. Once it {change}, {misfits}, which moves {shift}.",
        f"Check how the blood was corrected. {remedy}",
    )


def find_wrong_tissue_decay(trial: Trial) -> Fault | None:
    """Find tissue that its blood fits markedly better with one correction more, or one less."""
    better = _better_tissue(trial) if trial.is_sampled else None
    if better is None or find_wrong_decay(trial):
        return None
    change, misfits = better
    if change < 0:
        seems, changed = "not to be corrected", "is corrected"
        remedy = (
            "If it was not corrected, set ImageDecayCorrected to false in its JSON. If it was, "
            "the late plasma is too high: check its parent fraction and its own correction."
        )
    else:
        seems, changed = "to be corrected twice", "decays again"
        remedy = (
            "If it is corrected already, set ImageDecayCorrected to true in its JSON. If that is "
            "so, the late plasma is too low: check its parent fraction and its own correction."
        )
    return Fault(
        f"The tissue seems {seems} for decay. Once it {changed}, and is fitted with "
        f"{trial.files}, {misfits}.",
        f"Check how the scan was corrected. {remedy}",
    )


def _better_tissue(trial: Trial) -> tuple[float, _Misfits] | None:
    """The half-life by which to let the tissue decay for it to fit markedly better, and the gain.

    The gain must hold for any course of an unsampled parent fraction.
    A displacement also lowers the late frames. Unlike decay, it leaves some region as it was.
    """
    half_life = trial.scan.frames.half_life
    if half_life is None or not trial.has_frames or trial.agreement.whole_misfit < _SOUND_MISFIT:
        return None
    fits = {one: _by_other_tissue(trial, trial.tissue, one) for one in (-half_life, half_life)}
    change = max(fits, key=lambda one: fits[one].gain)
    mean = fits[change]
    others = (_by_any_kinetics(trial, trial.tissue, one).after for one in trial.other_tails)
    if min([mean.before, *others]) < _MARKEDLY_IN_TISSUE * mean.after:
        return None
    regions = (_by_other_tissue(trial, tissue, change) for tissue in trial.regional_tissues())
    spared = (one.gain < _MARKEDLY and one.before < mean.before / _ABOUT_AS_WELL for one in regions)
    return None if change < 0 and any(spared) else (change, mean)


def _is_tissue_at_fault(trial: Trial, other: InputFunction) -> bool:
    """Whether another correction of the tissue fits clearly better than this other blood."""
    better = _better_tissue(trial)
    if better is None:
        return False
    _, misfits = better
    return _by_any_kinetics(trial, trial.tissue, other).after > _CLEARLY * misfits.after


def _by_other_tissue(trial: Trial, tissue: Tissue, half_life: float) -> _Misfits:
    delays = trial.fitted_delay + _NEARBY_DELAYS
    misfits = (one.whole_misfit(trial.blood, delays) for one in (tissue, tissue.decayed(half_life)))
    return _Misfits("any kinetics", *misfits)


def _clearance(trial: Trial) -> float:
    """The late rate of fall of all activity: in whole blood, or else in plasma."""
    blood, step = trial.blood, trial.prepared.steps.get("parent fraction")
    if blood.whole_blood is not None:
        return late_clearance(blood.time, blood.whole_blood)
    fraction = step.shape(blood.time) if step else 1
    return late_clearance(blood.time, np.nan_to_num(blood.plasma / fraction, posinf=0))


def _markedly_better(trial: Trial, corrected: InputFunction, still_clears: bool) -> _Misfits | None:
    """The fit that the correction improves markedly, if there is one.

    The simplest kinetics count only if they then fit about as well as any kinetics did before.
    Noise hides much of a gain, so if the corrected blood still clears, it is enough that both the
    simplest kinetics and any kinetics gain significantly. Washout, as by a small k4, can make the
    first gain, and scattered samples the second.
    """
    tissue = trial.tissue_of(trial.scan.high_binding)
    simplest = _by_simplest_kinetics(trial, tissue, corrected)
    if simplest.gain < 1:
        return None
    if simplest.gain > _MARKEDLY:
        least = tissue.whole_misfit(trial.blood, trial.fitted_delay + _NEARBY_DELAYS)
        if simplest.after < _MARKEDLY * least:
            return simplest
    free = _by_any_kinetics(trial, trial.tissue, corrected)
    if free.gain > _MARKEDLY:
        return free
    frames = len(trial.tissue.frames)
    if not (still_clears and free.is_significant(frames)):
        return None
    simplest = _by_simplest_kinetics(trial, trial.tissue, corrected)
    return simplest if simplest.is_significant(frames) else None


def _borne(trial: Trial, corrected: InputFunction, rate: float) -> _Misfits | None:
    """The fit which shows that the tissue bears the correction of blood that falls suspiciously.

    Slow compartments can make up for uncorrected blood, so the gain may be small. But where the
    nuclide decays fast, sound blood that is corrected again is as a rule far too high to fit.
    """
    simplest = _by_simplest_kinetics(trial, trial.tissue, corrected)
    if simplest.gain > _MARKEDLY:
        return simplest
    free = _by_any_kinetics(trial, trial.tissue, corrected)
    if free.gain < 1 / _ABOUT_AS_WELL:
        return None
    is_total = trial.blood.whole_blood is not None or "parent fraction" in trial.prepared.steps
    if trial.outcome == "Ki" or not is_total:  # trapping bears any blood, and parent clears fast
        return simplest if simplest.gain > _CLEARLY else None
    if simplest.gain > 1:
        return simplest
    return free if rate > _FASTEST_CLEARANCE else None


def _by_any_kinetics(trial: Trial, tissue: Tissue, other: InputFunction) -> _Misfits:
    delays = trial.fitted_delay + _NEARBY_DELAYS
    misfits = (tissue.whole_misfit(one, delays) for one in (trial.blood, other))
    return _Misfits("any kinetics", *misfits)


def _by_simplest_kinetics(trial: Trial, tissue: Tissue, other: InputFunction) -> _Misfits:
    delays, trapping = trial.fitted_delay + _NEARBY_DELAYS, trial.outcome == "Ki"
    misfits = (tissue.simplest_misfit(one, delays, trapping) for one in (trial.blood, other))
    return _Misfits("the simplest kinetics", *misfits)
