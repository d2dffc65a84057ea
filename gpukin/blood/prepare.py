"""Turn recordings into an input function, keeping each fit so that it can be shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpukin.blood import shapes
from gpukin.blood.samples import Recording, Series, merge
from gpukin.blood.shapes import Shape
from gpukin.core.errors import InputError, blame, suggest
from gpukin.core.input_function import InputFunction
from gpukin.forward.blood_curves import extended

_CALIBRATION = 1.15, 2.0  # between an autosampler and manual samples: worth a note; a refusal


@dataclass(frozen=True)
class Step:
    """Samples, and the function that stands for them."""

    samples: Series
    shape: Shape
    method: str


@dataclass(frozen=True)
class PreparedBlood:
    blood: InputFunction
    steps: dict[str, Step]
    """Those that applied, of `parent fraction`, `plasma to whole blood` and `input`."""
    notes: list[str]


def prepare_blood(
    recordings: Sequence[Recording],
    parent_fit: str = "interpolate",
    ratio_fit: str = "interpolate",
    input_fit: str = "interpolate",
    dispersion: float = 0,
) -> PreparedBlood:
    """Merge recordings, correct plasma for metabolites, and fit each curve.

    Where there is whole blood but no plasma, as from an autosampler, plasma is whole blood times
    their fitted ratio. `dispersion`, in minutes, is undone in the continuous series, or in all
    of them if none is continuous.
    """
    steps: dict[str, Step] = {}

    def fit(
        what: str, samples: Series, method: str, known: Mapping[str, Callable[..., Shape]]
    ) -> Shape:
        with blame(f"fitting the {what}"):
            if method not in known:
                raise InputError(f"there is no method {method!r}. {suggest(method, known)}")
            steps[what] = Step(samples, known[method](samples), method)
        return steps[what].shape

    notes = _calibration_notes([one.whole_blood for one in recordings if one.whole_blood])
    recordings = _undispersed(recordings, dispersion) if dispersion else recordings
    whole = merge([one.whole_blood for one in recordings])
    parent = merge([one.parent_plasma for one in recordings])
    if not parent:
        plasma = merge([one.plasma for one in recordings])
        if not plasma:
            raise InputError(
                "there is no plasma: no column plasma_radioactivity or AIF has values."
            )
        if whole and (ratios := _ratios(recordings, plasma, whole)):
            ratio = fit("plasma to whole blood", ratios, ratio_fit, shapes.RATIO_FITS)
            derived = Series(whole.time, whole.values * ratio(whole.time))
            # Measured plasma is kept, unless an autosampler saw that stretch better.
            if not (whole.is_continuous and not plasma.is_continuous):
                derived = derived.where(~np.isin(derived.time, plasma.time))
            plasma = merge([plasma, *_by_recording(derived, recordings)]) or plasma
        parent = plasma
        if fractions := merge([one.parent_fraction for one in recordings]):
            if fractions.time[-1] < plasma.time[-1] / 10:
                raise InputError(
                    f"metabolite_parent_fraction ends at {fractions.time[-1]:.3g} min but plasma "
                    f"at {plasma.time[-1]:.3g} min. Check that its times are seconds."
                )
            fraction = fit("parent fraction", fractions, parent_fit, shapes.PARENT_FITS)
            parent = Series(plasma.time, plasma.values * fraction(plasma.time))
            if parent_fit == "interpolate" and plasma.time[-1] > fractions.time[-1] + 1:
                notes.append(
                    f"The parent fraction is held level after {fractions.time[-1]:.3g} min."
                )
        else:
            notes.append("There is no parent fraction, so plasma is not corrected for metabolites.")

    InputFunction(parent.time, parent.values).require_peak()
    if whole and not 1 / 20 < (apart := parent.values.max() / whole.values.max()) < 20:
        raise InputError(
            f"plasma peaks {apart:.3g} times as high as whole blood. State both units."
        )
    shape = fit("input", parent, input_fit, shapes.INPUT_FITS)
    time = np.union1d(parent.time, whole.time[whole.time < parent.time[-1]] if whole else [])
    if input_fit != "interpolate":
        peak = parent.time[np.argmax(parent.values)]
        time = np.r_[
            time, np.linspace(0, peak, 120), peak + np.geomspace(1e-3, time[-1] - peak, 300)
        ]
        time = np.unique(time.round(9))
    at_times = _whole_blood(whole, time[-1])(time) if whole else None
    return PreparedBlood(InputFunction(time, shape(time), at_times), steps, notes)


def _whole_blood(whole: Series, until: float) -> Shape:
    if len(whole) < 3 or whole.time[-1] < until / 2:
        raise InputError(
            f"whole_blood_radioactivity ends at {whole.time[-1]:.3g} min but plasma at {until:.3g} "
            "min. Add the later whole-blood samples, or leave whole blood out."
        )
    return shapes.from_zero(Series(*extended(whole.time, whole.values, until)))


def _ratios(recordings: Sequence[Recording], plasma: Series, whole: Series) -> Series | None:
    """Plasma over whole blood from the bolus's arrival on: of the same sample, if there are any."""
    arrival = whole.time[np.argmax(whole.values > 0.1 * whole.values.max())]
    paired = []
    for one in recordings:
        if one.plasma and one.whole_blood:
            paired.append(
                (one.plasma.where(np.isin(one.plasma.time, one.whole_blood.time)), one.whole_blood)
            )
    if not any(top for top, _ in paired):
        paired = [
            (plasma.where((plasma.time >= whole.time[0]) & (plasma.time <= whole.time[-1])), whole)
        ]
    ratios = []
    for top, bottom in paired:
        top = top.where((top.time >= arrival) & (top.values > 0) & (bottom.at(top.time) > 0))
        ratios.append(Series(top.time, top.values / bottom.at(top.time)))
    return merge(ratios)


def _by_recording(series: Series, recordings: Sequence[Recording]) -> list[Series]:
    """Its samples at each recording's whole-blood times, so that a continuous one stays so."""
    wholes = (one.whole_blood for one in recordings if one.whole_blood)
    return [series.where(np.isin(series.time, whole.time)) for whole in wholes]


def _undispersed(recordings: Sequence[Recording], tau: float) -> list[Recording]:
    if not 0 < tau <= 1:
        raise InputError(f"a dispersion of {tau * 60:g} s is not plausible. Give 0 to 60 s.")
    activities = [
        {name: series for name, series in vars(one).items() if series and name != "parent_fraction"}
        for one in recordings
    ]
    sampled = any(series.is_continuous for one in activities for series in one.values())
    return [
        replace(
            one, **{k: s.undispersed(tau) for k, s in own.items() if s.is_continuous == sampled}
        )
        for one, own in zip(recordings, activities, strict=True)
    ]


def _calibration_notes(wholes: Sequence[Series]) -> list[str]:
    """Compare each continuous series with the manual samples that follow its peak."""
    notes = []
    for sampler in (one for one in wholes if one.is_continuous):
        first, last = sampler.time[np.argmax(sampler.values)], sampler.time[-1] + 0.5
        for manual in (one for one in wholes if not one.is_continuous):
            if shared := manual.where(
                (manual.time > first) & (manual.time <= last) & (manual.values > 0)
            ):
                ratio = float(np.median(sampler.at(shared.time) / shared.values))
                text = f"autosampler's whole blood is {ratio:.3g} times the manual samples'"
                if not 1 / _CALIBRATION[1] < ratio < _CALIBRATION[1]:
                    raise InputError(f"the {text}. Check their units and calibration.")
                if not 1 / _CALIBRATION[0] < ratio < _CALIBRATION[0]:
                    notes.append(f"The {text} where they meet. Neither is rescaled.")
    return notes
