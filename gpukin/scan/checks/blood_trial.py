"""A model's blood on trial: how it fits the scan, and what other blood would do to the results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from gpukin.blood.agreement import Agreement, Tissue
from gpukin.blood.delay import delay_profile
from gpukin.blood.prepare import PreparedBlood
from gpukin.blood.samples import Series
from gpukin.blood.unsampled import Completion, Gap, bolus_gap, fillings, fitted, parent_tails
from gpukin.core.arrays import Array
from gpukin.core.frames import Frames
from gpukin.core.input_function import ExaminedInput, InputFunction
from gpukin.core.status import Status
from gpukin.models.arterial import ArterialModel
from gpukin.scan.contents import Scan

_FEWEST_FRAMES = 8  # a mixture of compartments fits fewer whatever the blood
_SAME_DELAY = 0.06 / 60  # minutes: a fitted delay is rounded to 0.1 s
_MOST_REGIONS = 6
_SLIGHT_CHANGE = 0.03  # of the last parent fraction, which is too little to refit for
_REMEMBERED = 4  # fits, which the checks and the models of one scan share


@dataclass(frozen=True)
class Shift:
    """How one of a model's results moves with other blood."""

    name: str
    share: float
    """The change over the result's present value."""

    def __str__(self) -> str:
        return f"{self.name} by {self.share:+.0%}"


class Trial:
    """The blood of one model, beside the mean curves of its scan."""

    def __init__(self, scan: Scan, model: ArterialModel) -> None:
        assert scan.blood
        self.scan, self.model = scan, model
        self.prepared = scan.blood.prepared
        self.blood = self.prepared.blood
        """Before any delay."""
        self.files = scan.blood.short_names
        self.is_sampled = not scan.options.derives_input
        """Whether the whole curve is of this scan's samples."""
        self.delay = float(model.blood.time[-1] - self.blood.time[-1])
        """The model's, in minutes."""
        self.end = float(scan.frames.end[model.weights > 0][-1])
        """That of the last fitted frame, in minutes."""
        self.outcome = next(iter(model.results))
        self._usable = model.given_weights > 0
        self.has_frames = np.count_nonzero(self._usable) >= _FEWEST_FRAMES
        self.shows_arrival = self.has_frames and scan.frames.has_uptake

    def tissue_of(self, curve: Array) -> Tissue:
        """One of the scan's curves, in the frames that have weight."""
        return _tissue(self.scan.frames, tuple(curve), tuple(self._usable))

    @cached_property
    def tissue(self) -> Tissue:
        """The scan's mean curve."""
        return self.tissue_of(self.scan.mean)

    @cached_property
    def fitted_delay(self) -> float:
        """The delay that the scan shows, in minutes, or the model's if it can show none."""
        if not self.shows_arrival:
            return self.delay
        scan = self.scan
        delays, misfit = delay_profile(scan.frames, self.blood, scan.mean, self.model.given_weights)
        return float(delays[np.argmin(misfit)])

    @property
    def is_delay_given(self) -> bool:
        """Whether the model's delay is another than the fitted one, and not each curve's own."""
        return not self.model.delay and abs(self.delay - self.fitted_delay) > _SAME_DELAY

    @property
    def agreement(self) -> Agreement:
        """How well the blood fits the mean curve."""
        return _agreement(self.tissue, self.blood, self.fitted_delay)

    @cached_property
    def gap(self) -> Gap | None:
        """Where the samples miss the rise or the peak."""
        return gap_in(self.prepared) if self.is_sampled else None

    @property
    def completions(self) -> list[Completion]:
        """The blood as it is, and then with its gap filled in each way."""
        assert self.gap
        return _completions(self.tissue, self.blood, self.gap, self.fitted_delay)

    @cached_property
    def other_tails(self) -> list[InputFunction]:
        """The blood with the lowest and the highest course of a parent fraction that ends early."""
        step, blood = self.prepared.steps.get("parent fraction"), self.blood
        if step is None or not 0 < step.samples.time[-1] < min(self.end, blood.time[-1]):
            return []
        used = step.shape(np.maximum(blood.time, step.samples.time[-1]))
        low, high = (used[0] * tail / used for tail in parent_tails(step.samples, blood.time))
        return [
            InputFunction(blood.time, factor * blood.plasma, blood.whole_blood)
            for factor, direction in ((low, -1), (high, 1))
            if direction * (np.interp(self.end, blood.time, factor) - 1) > _SLIGHT_CHANGE
        ]

    def regional_tissues(self) -> Iterator[Tissue]:
        """The high-binding curve, and a few regions across their range."""
        curves = [self.scan.high_binding]
        if self.scan.regions:
            regions = self.scan.regions.curves
            activity = regions[:, self._usable].sum(axis=1)
            ranked = regions[activity > 0][np.argsort(activity[activity > 0])]
            curves += list(ranked[:: len(ranked) // _MOST_REGIONS + 1])
        for curve in curves:
            yield Tissue(self.scan.frames, curve, self._usable)

    def shift(self, bloods: Iterable[InputFunction], names: Iterable[str] = ()) -> Shift:
        """The largest change that any of these delayed inputs makes to a result.

        The results are the main outcome and those of `names` that the model gives. The curves are
        the scan's mean and its high-binding curve, less one that alone leaves a result
        undetermined.
        """
        judged = [self.outcome, *(name for name in names if name in self.model.results)]
        curves = np.array([self.scan.mean, self.scan.high_binding])
        present = self.model.fit(curves, backend="numpy")
        shifts = [Shift(self.outcome, 0)]
        for blood in map(ExaminedInput.of, bloods):
            other = self.model.changed(blood=blood, reference=None, free_fraction=None)
            fit = other.fit(curves, backend="numpy")
            for name in judged:
                is_ok = (present.status == Status.OK) & ~present.undetermined[name]
                shares = (fit[name] / present[name] - 1)[is_ok | ~is_ok.any()]
                shifts += [Shift(name, float(one)) for one in shares[np.isfinite(shares)]]
        return max(shifts, key=lambda one: abs(one.share))


def gap_in(prepared: PreparedBlood) -> Gap | None:
    """Where the samples that an input was made from miss the rise or the peak."""
    step, blood = prepared.steps.get("input"), prepared.blood
    return bolus_gap(step.samples if step else Series(blood.time, blood.plasma))


@lru_cache(maxsize=_REMEMBERED)
def _tissue(frames: Frames, curve: tuple[float, ...], usable: tuple[bool, ...]) -> Tissue:
    return Tissue(frames, np.array(curve), np.array(usable))


@lru_cache(maxsize=_REMEMBERED)
def _agreement(tissue: Tissue, blood: InputFunction, delay: float) -> Agreement:
    return tissue.agreement(blood, delay)


@lru_cache(maxsize=_REMEMBERED)
def _completions(tissue: Tissue, blood: InputFunction, gap: Gap, delay: float) -> list[Completion]:
    return [fitted(tissue, one, delay) for one in (blood, *fillings(blood, gap))]
