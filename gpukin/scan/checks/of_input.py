"""Checks that a scan's blood curve is complete, and is that of its tissue."""

from collections.abc import Callable

import numpy as np

from gpukin.blood.agreement import Agreement
from gpukin.blood.unsampled import Gap, fillings, fitted
from gpukin.core.errors import InputError
from gpukin.core.input_function import ARRIVAL_SHARE, InputFunction
from gpukin.models.arterial import LATEST_DELAY, ArterialModel
from gpukin.models.model import Model
from gpukin.scan.checks.blood_trial import Shift, Trial, gap_in
from gpukin.scan.checks.check import Fault, ModelCheck, ScanCheck
from gpukin.scan.checks.of_blood_decay import find_wrong_decay, find_wrong_tissue_decay
from gpukin.scan.contents import Scan

_MOST_DOUBT = 0.1  # the share by which what was not sampled may move a result
_MOST_ERROR = 0.05  # the same for a compartment model, where the tissue shows what was missed
_PLAUSIBLE = 3  # z-score up to which a fit is as good as the best
_CERTAIN = 10  # z-score beyond which it is worse; high, as the blood's own errors add to the noise
# A bolus is over after so many unsampled minutes, if this share of the peak follows at once.
_WHOLE_BOLUS = 1.5
_HALF_PEAK = 0.5
# The same for the whole rise, on which K1 rests.
_WHOLE_RISE = 0.75
_AT_PEAK = 0.95

# Misfits, as shares of the curve. Sound scans reach 4% early, and a displacement 6% overall.
_MOST_MISFIT = 0.05
_MOST_MISFIT_IF_LEADING = 0.03
_MOST_WHOLE_MISFIT = 0.2
_BEYOND_NOISE = 3
# Minutes by which tissue leads the samples. The way to the wrist and through the line takes this.
_USUAL_LEAD = 30 / 60
_LONGEST_LEAD = 45 / 60
_MOST_DELAY_ERROR = 35 / 60  # so that a delay of 0 passes wherever the true one is usual

_CHECK_FILES = (
    "Check that the blood belongs to this scan, and that both count from the same TimeZero."
)
_ADD_SAMPLES = "Add the early samples, such as the autosampler's file."


def _missed_bolus(scan: Scan, kind: type[Model]) -> Fault | None:
    """Samples that begin after the bolus, so that nothing limits its area or shows its delay."""
    if not (kind.needs_blood and scan.blood) or scan.options.derives_input:
        return None
    gap = gap_in(scan.blood.prepared)
    if gap is None or not _hides_bolus(gap):
        return None
    return Fault(
        f"Plasma in {scan.blood.short_names} is first seen at {gap.end:.3g} min, already at "
        f"{gap.after:.0%} of its highest, so the peak is missing.",
        f"{_ADD_SAMPLES} Or take the bolus from --blood-from or, for patlak, --population-input.",
    )


def _hides_bolus(gap: Gap) -> bool:
    return gap.hides_arrival(_WHOLE_BOLUS, _HALF_PEAK)


def _missed_peak(trial: Trial) -> Fault | None:
    """Samples that miss the rise or the peak, if what lay between them matters to the model."""
    gap, gives_k1 = trial.gap, "K1" in trial.model.results
    if gap is None:
        return None
    if gives_k1 and gap.hides_arrival(_WHOLE_RISE, _AT_PEAK):
        effect = "K1 rests on its course between them."
    elif shift := _shift_by_gap(trial):
        effect = f"A plausible course between them moves {shift}."
    else:
        return None
    part = "peak" if gap.before > ARRIVAL_SHARE else "rise"
    others = " Logan, MA1 and Patlak depend less on them." if gives_k1 else ""
    return Fault(
        f"{trial.files} misses the plasma's {part}: it has no sample between {gap.start * 60:.0f} "
        f"and {gap.end * 60:.0f} s, where it goes from {gap.before:.0%} to {gap.after:.0%} of its "
        f"highest. {effect}",
        _ADD_SAMPLES + others,
    )


def _shift_by_gap(trial: Trial) -> Shift | None:
    """How far the fillings of the gap that the tissue allows move the results, if too far."""
    assert trial.gap
    if not trial.shows_arrival:
        bloods = sorted(fillings(trial.blood, trial.gap), key=_area)
        shift = trial.shift([bloods[i].delayed(trial.delay) for i in (0, -1)], ["K1"])
        return shift if abs(shift.share) > _MOST_DOUBT else None

    sampled = trial.completions[0]
    best = min(trial.completions, key=lambda one: one.misfit)
    agreement = trial.tissue.agreement(best.blood, best.delay)
    allowed = [one for one in trial.completions if agreement.excess(one.misfit) < _PLAUSIBLE]
    allowed = sorted([best, *allowed], key=lambda one: _area(one.blood))
    for one in dict.fromkeys([best, allowed[0], allowed[-1]]):
        if one is sampled:
            continue
        change = 0 if trial.is_delay_given else one.delay - sampled.delay
        shift = trial.shift([one.blood.delayed(trial.delay + change)], ["K1"])
        is_shown = one is best and sampled not in allowed and "K1" in trial.model.results
        if abs(shift.share) > (_MOST_ERROR if is_shown else _MOST_DOUBT):
            return shift
    return None


def _area(blood: InputFunction) -> float:
    return float(np.trapezoid(blood.plasma, blood.time))


def _unsampled_parent(trial: Trial) -> Fault | None:
    """A parent fraction that ends early, if its further course matters to the main outcome."""
    if not trial.other_tails:
        return None
    shift = trial.shift(one.delayed(trial.delay) for one in trial.other_tails)
    if abs(shift.share) <= _MOST_DOUBT:
        return None
    step = trial.prepared.steps["parent fraction"]
    last, end = step.samples.time[-1], trial.end
    is_held = step.method == "interpolate"
    fit = " A fitted --parent-fit, such as hill, passes if the samples determine its tail."
    return Fault(
        f"The parent fraction in {trial.files} ends at {last:.3g} min, at "
        f"{step.samples.values[-1]:.2f}, and is {'held level' if is_held else 'extrapolated'} "
        f"until {end:.3g} min. Another course that fits its last samples moves {shift}.",
        "Add later samples of the fraction, or fit fewer frames, as with --window "
        f"0:{last:.0f}.{fit if is_held else ''}",
    )


def _mismatch(trial: Trial) -> Fault | None:
    """Blood that comes too late to have fed the tissue, or that no kinetics turn into it."""
    if not trial.shows_arrival or (trial.gap and _hides_bolus(trial.gap)):
        return None
    fault = _disagreement(trial, trial.blood, trial.agreement)
    if fault and trial.gap:  # the gap does not matter to this model, so it must not count here
        best = min(trial.completions, key=lambda one: one.misfit)
        return _disagreement(trial, best.blood, trial.tissue.agreement(best.blood, best.delay))
    return fault


def _disagreement(trial: Trial, blood: InputFunction, fit: Agreement) -> Fault | None:
    """Blood from the image is surely the scan's own, so only its timing can be wrong."""
    misfit = _misfit(trial, fit) if trial.is_sampled else None
    return misfit or _mistimed(trial, blood, fit)


def _lead(trial: Trial, fit: Agreement) -> str:
    return (
        f"The tissue's activity arrives {-fit.delay * 60:.0f} s before that in {trial.files}, "
        f"where up to {_USUAL_LEAD * 60:.0f} s is usual."
    )


def _misfit(trial: Trial, fit: Agreement) -> Fault | None:
    cannot = f"No mixture of compartments turns {trial.files} into the scan's mean curve"
    is_leading = -fit.delay > _USUAL_LEAD
    most = _MOST_MISFIT_IF_LEADING if is_leading else _MOST_MISFIT
    if fit.misfit > max(most, _BEYOND_NOISE * fit.noise) and not _fits_a_region(trial, fit):
        evidence = (
            f"{cannot}: at the best delay, {fit.delay * 60:.0f} s, the early frames are off by "
            f"{fit.misfit:.1%}, where their noise is {fit.noise:.1%}."
        )
        return Fault(f"{evidence} {_lead(trial, fit)}" if is_leading else evidence, _CHECK_FILES)
    if fit.whole_misfit > max(_MOST_WHOLE_MISFIT, _BEYOND_NOISE * fit.whole_noise):
        return Fault(
            f"{cannot}: the frames are off by {fit.whole_misfit:.0%}, where their noise is "
            f"{fit.whole_noise:.1%}.",
            "Check that the blood belongs to this scan, and check its late samples' units, decay "
            "correction and parent fraction.",
        )
    return None


def _mistimed(trial: Trial, blood: InputFunction, fit: Agreement) -> Fault | None:
    def is_ruled_out(delay: float) -> bool:
        return fit.excess(trial.tissue.early_misfits(blood, np.array([delay]))[0]) > _CERTAIN

    allowed = _MOST_DELAY_ERROR if trial.is_sampled else LATEST_DELAY / 60
    if not trial.is_delay_given:
        if -fit.delay > _LONGEST_LEAD and is_ruled_out(-_USUAL_LEAD):
            remedy = f"If the samples really lag so far, give --delay {round(fit.delay * 60)}."
            return Fault(_lead(trial, fit), f"{_CHECK_FILES} {remedy}")
    elif abs(trial.delay - fit.delay) > allowed and is_ruled_out(trial.delay):
        shift = trial.shift([trial.blood.delayed(fit.delay)], ["K1"])
        if abs(shift.share) > _MOST_ERROR:
            return Fault(
                f"{trial.files} fits the scan at a delay of {fit.delay * 60:.0f} s, and not at the "
                f"{trial.delay * 60:.0f} s in use. The difference moves {shift}.",
                f"{_CHECK_FILES} Then give the right --delay.",
            )
    return None


def _fits_a_region(trial: Trial, fit: Agreement) -> bool:
    """Whether the blood fits one region well, so that the mean's misfit is that of other organs.

    The liver has a second input, and blood reaches the organs of a body at different times.
    """
    most = min(fit.misfit / _BEYOND_NOISE, _MOST_MISFIT_IF_LEADING)
    fits = (fitted(tissue, trial.blood, trial.fitted_delay) for tissue in trial.regional_tissues())
    return any(one.misfit < most and -one.delay <= _USUAL_LEAD for one in fits)


def _check(name: str, find: Callable[[Trial], Fault | None]) -> ModelCheck:
    """Make a check that concerns only arterial models, and passes where it cannot judge."""

    def find_in(scan: Scan, model: Model) -> Fault | None:
        if not (scan.blood and isinstance(model, ArterialModel)):
            return None
        try:
            with np.errstate(all="ignore"):
                return find(Trial(scan, model))
        except (InputError, np.linalg.LinAlgError):
            return None

    return ModelCheck(name, find_in)


BLOOD_CHECKS: list[ScanCheck | ModelCheck] = [
    ScanCheck("blood-peak", _missed_bolus),
    _check("blood-peak", _missed_peak),
    _check("blood-decay", find_wrong_decay),
    _check("parent-tail", _unsampled_parent),
    _check("tissue-decay", find_wrong_tissue_decay),
    _check("blood-mismatch", _mismatch),
]
