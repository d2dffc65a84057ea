"""Checks that a sidecar's fields agree with each other."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError
from gpukin.io.sidecar import HALF_LIVES
from gpukin.io.units import is_suv
from gpukin.models.model import Model
from gpukin.models.suv import SUV
from gpukin.models.suvr import SUVR
from gpukin.scan.checks.check import Fault, ModelCheck, ScanCheck
from gpukin.scan.checks.frame_order import starts_from_nothing
from gpukin.scan.checks.of_curves import averages_all
from gpukin.scan.checks.tissue import Tissue
from gpukin.scan.contents import Scan
from gpukin.scan.runs import Run

_FACTOR_FIELDS = ("DecayCorrectionFactor", "DecayFactor")  # the name in BIDS, and that in DICOM
_HARMLESS = np.log(1.05)  # sound sidecars disagree with themselves about decay by up to 2%
_SAME_START = 60  # seconds: a smaller shift is taken up by the blood's delay
_SAME_FRAME = 5  # seconds by which a frame's reference time may lie outside it
_IF_MISCORRECTED = (
    "If the scanner was set to another radionuclide, correct the scan for decay again."
)


@dataclass(frozen=True)
class _Fields:
    """What one run's sidecar says. Times are seconds from TimeZero, and rates are per second."""

    run: Run

    def __str__(self) -> str:
        return " with ".join(path.name for path in reversed(self.run.sidecar.paths))

    def values(self, key: str, count: int) -> Array | None:
        """A field's numbers if it has that many. One that is malformed is no evidence."""
        try:
            values = self.run.sidecar.numbers(key)
        except InputError:
            return None
        return values if len(values) == count else None

    def value(self, key: str) -> float | None:
        values = self.values(key, 1)
        return None if values is None else float(values[0])

    @cached_property
    def _timing(self) -> tuple[Array, Array]:
        """The run's frames, unless it is a table that keeps only some of those that are listed."""
        frames, sidecar = self.run.frames, self.run.sidecar
        with suppress(InputError):
            listed = sidecar.frames(*map(sidecar.numbers, ("FrameTimesStart", "FrameDuration")))
            frames = max(frames, listed, key=len)
        return 60 * frames.start + sidecar.injection, 60 * frames.duration

    @property
    def start(self) -> Array:
        return self._timing[0]

    @property
    def duration(self) -> Array:
        return self._timing[1]

    @property
    def span(self) -> float:
        return float(self.start[-1] + self.duration[-1] - self.start[0])

    @property
    def rate(self) -> float | None:
        """The radionuclide's rate of decay."""
        half_life = self.run.frames.half_life
        return half_life and float(np.log(2) / (60 * half_life))

    @property
    def half_life_field(self) -> str:
        """The field from which the half-life is taken."""
        is_named = self.run.sidecar.nuclide_half_life is not None
        return "TracerRadionuclide" if is_named else "RadionuclideHalfLife"

    @property
    def dicom_correction(self) -> str:
        return str(self.run.sidecar.fields.get("DecayCorrection", "")).upper()

    @cached_property
    def factors(self) -> tuple[str, Array] | None:
        """The field that has a decay factor for each frame, and the factors' logarithms."""
        for key in _FACTOR_FIELDS:
            factors = self.values(key, len(self.start))
            if factors is not None and len(factors) > 1 and factors.min() > 0:
                return key, np.log(factors)
        return None

    @cached_property
    def applied(self) -> tuple[str, float, float] | None:
        """That field, the rate that the factors undo, and the time to which they correct.

        It is None unless they follow an exponential. Some converters repeat one frame's factor.
        """
        if self.factors is None:
            return None
        key, logarithms = self.factors
        mid = self.start + self.duration / 2
        rate = (logarithms[-1] - logarithms[0]) / (mid[-1] - mid[0])
        if abs(rate) * self.span < _HARMLESS / 10:
            return None
        logarithms, rate = np.sign(rate) * logarithms, abs(rate)  # some tools store reciprocals
        if np.any(np.diff(logarithms) < 0):
            return None
        # The shortest frame's factor depends least on which moment of a frame it is for.
        shortest = self.duration.argmin()
        return key, float(rate), float(mid[shortest] - logarithms[shortest] / rate)


def _contradiction(scan: Scan, kind: type[Model]) -> Fault | None:
    return next(_contradictions(scan, kind), None)


def _contradictions(scan: Scan, kind: type[Model]) -> Iterator[Fault]:
    """Those that would move the model's result."""
    runs = [_Fields(run) for run in scan.runs]
    if not issubclass(kind, SUVR):  # decay cancels in a ratio of two curves
        for fields in runs:
            yield from _about_correction(fields)
            yield from _about_half_life(fields)
            yield from _about_tracer_name(fields)
        # A factor that is common to all frames matters only beside samples of blood, or a dose.
        errors = [_scale_error(fields) for fields in runs]
        has_samples = kind.needs_blood and (not scan.blood or scan.blood.rests_on_samples)
        has_dose = issubclass(kind, SUV) and not is_suv(scan.sidecar.units)
        sizes = [size for size, _ in errors] + ([0.0] if has_samples or has_dose else [])
        if np.ptp(sizes) > _HARMLESS:
            _, evidence = max(errors, key=lambda error: abs(error[0]))
            remedy = "Set ImageDecayCorrectionTime to the time to which the scan is corrected."
            yield Fault(evidence, remedy)
    if not averages_all(scan, kind):
        for fields in runs:
            yield from _about_reference_times(fields)
            yield from _about_start(fields, scan)


def _about_correction(fields: _Fields) -> Iterator[Fault]:
    """ImageDecayCorrected, against the signs that a correction was or was not made."""
    if (fields.rate or 0) * fields.span < _HARMLESS:
        return
    corrected, sign = fields.run.sidecar.is_decay_corrected, None
    if fields.dicom_correction in (("NONE",) if corrected else ("START", "ADMIN")):
        sign = f"DecayCorrection is {fields.dicom_correction}"
    if corrected and fields.factors and not fields.factors[1].any():
        sign = f"{fields.factors[0]} is 1 in every frame"
    if fields.applied:
        sign = None if corrected else f"{fields.applied[0]} lists the correction of each frame"
    if sign:
        yield Fault(
            f"In {fields}, ImageDecayCorrected says that the scan is "
            f"{'' if corrected else 'not '}corrected for decay, but {sign}.",
            "Find out whether the stored values are corrected, and mend or remove the wrong field.",
        )


def _about_half_life(fields: _Fields) -> Iterator[Fault]:
    """The radionuclide, against the half-life by which the scanner corrected for decay."""
    rate, stated = fields.rate, fields.value("RadionuclideHalfLife")
    if rate is None:
        return
    if fields.applied:
        key, other_rate, _ = fields.applied
        claim = f"{key} grows from frame to frame as for {np.log(2) / other_rate / 60:.4g} min"
    elif stated and stated > 0:
        other_rate = np.log(2) / stated
        claim = f"RadionuclideHalfLife is {stated:g} s, or {stated / 60:.4g} min"
        if any(np.isclose(other_rate / rate, unit, rtol=0.02) for unit in (60, 3600, 1e-3)):
            return  # the same half-life in minutes, hours or milliseconds
    else:
        return
    # Factors may be for any moment of their frames, which leaves their rate this uncertain.
    slack = rate * np.ptp(fields.duration) / 2 + 0.01 * rate * fields.span
    if abs(other_rate - rate) * fields.span > _HARMLESS + slack:
        yield Fault(
            f"In {fields}, {fields.half_life_field} gives a "
            f"half-life of {fields.run.frames.half_life:.4g} min, but {claim}.",
            f"Mend the wrong field, and check the frame times. {_IF_MISCORRECTED}",
        )


def _about_tracer_name(fields: _Fields) -> Iterator[Fault]:
    """The radionuclide, by which decay is corrected and weighted, against the tracer's label."""
    name = fields.run.sidecar.tracer
    half_life = fields.run.frames.half_life
    labels = [nuclide for nuclide in HALF_LIVES if _is_labelled(name, nuclide)]
    if not (half_life and labels):
        return
    if any(abs(np.log(HALF_LIVES[label] / half_life)) < _HARMLESS for label in labels):
        return
    yield Fault(
        f"In {fields}, {fields.half_life_field} gives a half-life of {half_life:.4g} min, but "
        f"TracerName {name!r} names {labels[0]}, with {HALF_LIVES[labels[0]]:.4g} min.",
        f"Mend the wrong field. {_IF_MISCORRECTED}",
    )


def _is_labelled(name: str, nuclide: str) -> bool:
    """As in [11C]DASB, 18FDG or O-15 water, but not within a code such as Ro15-4513."""
    symbol = nuclide.rstrip("0123456789")
    mass = nuclide.removeprefix(symbol)
    label = rf"(?<![A-Z\d])({mass}[-)\]]?{symbol}|{symbol}-?{mass}(?!\d))"
    return bool(re.search(label, unicodedata.normalize("NFKC", name).upper()))


def _scale_error(fields: _Fields) -> tuple[float, str]:
    """The logarithm of the factor that the stated time of correction adds, and the evidence."""
    sidecar, scan_start = fields.run.sidecar, fields.value("ScanStart")
    if not sidecar.is_decay_corrected:
        return 0, ""
    rate, slack = fields.rate or 0, 0.0
    if fields.applied:
        key, rate, time = fields.applied
        slack = fields.duration.min() / 2
    elif fields.dicom_correction == "ADMIN":
        key, time = "DecayCorrection ADMIN with InjectionStart", sidecar.injection
    elif fields.dicom_correction == "START" and scan_start is not None:
        key, time = "DecayCorrection START with ScanStart", scan_start
    else:
        return 0, ""
    stated = fields.value("ImageDecayCorrectionTime")
    lag = (sidecar.injection if stated is None else stated) - time
    if abs(lag) <= slack:
        return 0, ""
    claim = "is missing, which stands for the injection" if stated is None else f"is {stated:g} s"
    return rate * lag, (
        f"In {fields}, ImageDecayCorrectionTime {claim}, but {key} shows a correction to "
        f"{round(time)} s. The two differ by a factor of {np.exp(min(abs(rate * lag), 99)):.3g} "
        "in activity."
    )


def _reference_times(fields: _Fields) -> Array | None:
    """FrameReferenceTime, in seconds even where it has kept DICOM's milliseconds."""
    times = fields.values("FrameReferenceTime", len(fields.start))
    if times is None or not np.ptp(times):
        return None
    return times / 1000 if np.ptp(times) > 200 * fields.span else times


def _about_reference_times(fields: _Fields) -> Iterator[Fault]:
    """Each frame's reference time must lie within it, on one clock or another."""
    if (times := _reference_times(fields)) is None:
        return
    least_offset, most_offset = times - fields.start - fields.duration, times - fields.start
    one, other = sorted((int(least_offset.argmax()), int(most_offset.argmin())))
    if least_offset.max() - most_offset.min() > _SAME_FRAME + 0.01 * fields.span:
        yield Fault(
            f"In {fields}, FrameReferenceTime puts frame {other + 1} "
            f"{times[other] - times[one]:.0f} s after frame {one + 1}, but by the frame times it "
            f"starts {fields.start[other] - fields.start[one]:.0f} s after it.",
            "Mend the frame times, or remove FrameReferenceTime if they are right.",
        )


def _about_start(fields: _Fields, scan: Scan) -> Iterator[Fault]:
    """Frames may be left out, but none can start before the scan does."""
    starts = {"ScanStart": fields.value("ScanStart")}
    if (listed := fields.values("FrameTimesStart", len(fields.start))) is not None:
        starts["FrameTimesStart"] = listed[0]
    if (times := _reference_times(fields)) is not None:
        starts["FrameReferenceTime"] = times[0] - fields.duration[0] / 2
    for key, start in starts.items():
        slack = fields.duration[0] / 2 if key == "FrameReferenceTime" else 0
        if start is None or start - fields.start[0] <= _SAME_START + slack:
            continue
        tissue = Tissue.of_whole(scan) if fields.run is scan.runs[0] else None
        if tissue and starts_from_nothing(tissue):
            return  # the curves bear out the frame times
        yield Fault(
            f"In {fields}, {key} puts the start of the scan at {start:.0f} s, but its first frame "
            f"is timed at {fields.start[0]:.0f} s.",
            f"Give FrameTimesStart and a table's times in seconds from TimeZero, not from the "
            f"start of the scan; or mend {key}.",
        )


FIELD_CHECKS: list[ScanCheck | ModelCheck] = [ScanCheck("sidecar", _contradiction)]
