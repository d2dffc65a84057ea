"""PET-BIDS sidecars: frame times, the injection, the radionuclide and decay correction."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import MAX_ACQUISITION, Frames
from gpukin.io.table import canonical
from gpukin.io.text import read_text

HALF_LIVES = {
    "C11": 20.36,
    "N13": 9.965,
    "O15": 2.037,
    "F18": 109.77,
    "CU64": 762.1,
    "GA68": 67.71,
    "RB82": 1.2575,
    "ZR89": 4705.0,
    "I124": 6013.4,
}
"""In minutes."""
_SHORTEST_SCAN = 30  # seconds: a bolus takes longer than this to pass
_MOST_HALF_LIVES = 10  # no scan lasts longer, as a thousandth of the activity is left
_KINETIC = (
    *("Frame", "Injection", "InjectedRadioactivity", "Tracer", "Radionuclide"),
    *("ImageDecay", "Units", "TimeZero", "ScanStart"),
)


def read_json(path: Path) -> dict[str, Any]:
    with blame(path):
        try:
            fields = json.loads(read_text(path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"this is not valid JSON ({error}). Correct it there.") from error
        if not isinstance(fields, dict):
            raise InputError("a sidecar must hold one JSON object, in braces.")
        return fields


def read_sif(path: Path) -> dict[str, Any]:
    """A scan information file's timing as a sidecar's fields. Its header may name the isotope."""
    with blame(path):
        rows = [
            line.split() for line in read_text(path).splitlines() if line.strip() and line[0] != "#"
        ]
        try:
            start, end = np.array([row[:2] for row in rows[1:]], float).reshape(len(rows) - 1, 2).T
            if (count := int(rows[0][2])) != len(start):
                raise InputError(f"its header says {count} frames, but it lists {len(start)}.")
        except InputError:
            raise
        except (ValueError, IndexError) as error:
            raise InputError(
                "a SIF must have a header (date, time, frames), then a line for each frame that "
                "begins with its start and end in seconds."
            ) from error
    isotope = {"TracerRadionuclide": rows[0][6]} if len(rows[0]) > 6 else {}
    with np.errstate(all="ignore"):
        return {
            "FrameTimesStart": start.tolist(),
            "FrameDuration": (end - start).tolist(),
            **isotope,
        }


def write_json(path: Path, fields: Mapping[str, object]) -> None:
    path.write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class Sidecar:
    """The merged fields of a scan's JSON files. Only the fields asked for are checked."""

    paths: Sequence[Path]
    fields: dict[str, Any]

    @classmethod
    def read(cls, sources: Sequence[Path | Mapping[str, Any]]) -> "Sidecar":
        """From files, or from their fields as a mapping. Later ones override earlier ones."""
        paths = []
        fields: dict[str, Any] = {}
        for source in sources:
            if isinstance(source, Path):
                own = read_sif(source) if source.suffix.lower() == ".sif" else read_json(source)
            else:
                own = {key: _as_json(value) for key, value in source.items()}
            paths.append(source if isinstance(source, Path) else Path("the given fields"))
            fields |= {key: value for key, value in own.items() if value not in (None, "n/a")}
        return cls(paths, fields)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        with blame(" with ".join(map(str, reversed(self.paths))) or "no sidecar"):
            yield

    def numbers(self, key: str) -> Array:
        """A field that must be there, as a list of finite numbers."""
        if key not in self.fields:
            raise InputError(f"the field {key} is missing. Add it.")
        try:
            values = np.array(self.fields[key], dtype=float, ndmin=1)
        except (TypeError, ValueError, OverflowError):
            values = np.array([np.nan])
        if values.ndim != 1 or not np.all(np.isfinite(values)):
            raise InputError(f"{key} must hold numbers only, not {self.fields[key]!r:.60}.")
        return values

    def number(self, key: str, default: float) -> float:
        if key not in self.fields:
            return default
        if len(values := self.numbers(key)) != 1:
            raise InputError(f"{key} must be one number, not {self.fields[key]!r:.60}.")
        return float(values[0])

    @property
    def injection(self) -> float:
        """Seconds from TimeZero."""
        return self.number("InjectionStart", 0)

    @property
    def half_life(self) -> float | None:
        """In minutes, if the radionuclide is known."""
        return self.nuclide_half_life or self.number("RadionuclideHalfLife", 0) / 60 or None

    @property
    def nuclide_half_life(self) -> float | None:
        """In minutes, by the name in TracerRadionuclide alone."""
        nuclide = str(self.fields.get("TracerRadionuclide", "")).upper()
        return HALF_LIVES.get("".join(re.findall(r"[A-Z]", nuclide) + re.findall(r"\d", nuclide)))

    @property
    def is_decay_corrected(self) -> bool:
        corrected = str(self.fields.get("ImageDecayCorrected", True)).lower()
        if corrected not in ("true", "false", "1", "0"):
            raise InputError(f"ImageDecayCorrected must be true or false, not {corrected!r}.")
        return corrected in ("true", "1")

    @property
    def units(self) -> str | None:
        return _unit(self.fields)

    def unit_of(self, key: str) -> str | None:
        """The unit of a field such as InjectedRadioactivity. Some converters drop the final s."""
        return _unit({"Units": self.fields.get(f"{key}Units", self.fields.get(f"{key}Unit"))})

    def kinetic_fields(self) -> dict[str, Any]:
        """The fields that modelling needs. Others may identify a patient or a site."""
        return {key: value for key, value in self.fields.items() if key.startswith(_KINETIC)}

    def column_units(self, column: str) -> str | None:
        about = (value for key, value in self.fields.items() if canonical(key) == canonical(column))
        return _unit(next(about, None))

    def image_frames(self, volumes: int) -> Frames:
        with self.blamed():
            start, duration = self.numbers("FrameTimesStart"), self.numbers("FrameDuration")
            if volumes == 1 and len(start) == len(duration) > 1:
                summed = self.frames(start, duration)  # a static image lists those of its sum
                return Frames(summed.start[0], summed.end[-1] - summed.start[0], summed.half_life)
            if not volumes == len(start) == len(duration):
                raise InputError(
                    f"the image has {volumes} volumes, FrameTimesStart has {len(start)} values "
                    f"and FrameDuration has {len(duration)}. They must be as many."
                )
            return self.frames(start, duration)

    def frames(self, start: Array, duration: Array) -> Frames:
        """Frames from times in seconds on this sidecar's clock."""
        _require_seconds(start, duration, self.half_life)
        frames = Frames((start - self.injection) / 60, duration / 60, self.half_life)
        if frames.half_life and frames.start[0] > 20 * frames.half_life:
            raise InputError(
                f"the scan starts {frames.start[0]:g} min after injection, when no activity is "
                "left. FrameTimesStart and InjectionStart must be seconds from TimeZero, not "
                "milliseconds or clock times."
            )
        return frames

    @property
    def tracer(self) -> str:
        """`TracerName`, which is empty if it is not stated."""
        return str(self.fields.get("TracerName") or "")

    def decay_factors(self, frames: Frames, absolute: bool) -> Array:
        """What to multiply each frame by for it to be decay-corrected to the injection.

        A correction to another time is off by one factor for all frames, which matters only if
        `absolute` activity does.
        """
        with self.blamed():
            if not self.is_decay_corrected:
                decay = self._decay_constant("the scan is not decay-corrected")
                within = decay * frames.duration
                return np.asarray(np.exp(decay * frames.start) * within / -np.expm1(-within))
            if absolute and (
                lag := self.number("ImageDecayCorrectionTime", self.injection) - self.injection
            ):
                decay = self._decay_constant(f"decay is corrected to {lag:g} s after injection")
                if abs(decay * lag / 60) > 15:
                    raise InputError("ImageDecayCorrectionTime must be seconds from TimeZero.")
                return np.full(len(frames), np.exp(decay * lag / 60))
            return np.ones(len(frames))

    def _decay_constant(self, why: str) -> float:
        if self.half_life is None:
            raise InputError(
                f"{why}, and its radionuclide is unknown. Set TracerRadionuclide to one of "
                f"{', '.join(HALF_LIVES)}, or RadionuclideHalfLife in seconds."
            )
        return float(np.log(2) / self.half_life)


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _unit(about: object) -> str | None:
    unit = about.get("Units") if isinstance(about, dict) else None
    unit = unit[0] if isinstance(unit, list) and len(unit) == 1 else unit  # as R writes it
    return unit if isinstance(unit, str) and unit.lower() not in ("", "n/a") else None


def _require_seconds(start: Array, duration: Array, half_life: float | None) -> None:
    """Refuse times that make sense only in another unit."""
    if not len(start) or len(start) != len(duration):
        return
    span = start.max() - start.min() + duration[-1]
    if max(duration.max(), span) > 2 * MAX_ACQUISITION * 60 and duration[0] >= 1000:
        raise InputError(
            f"the frames would take {span / 3600:.0f} hours: their times look like milliseconds. "
            "Give them in seconds."
        )
    if len(start) > 1 and duration.min() > 0 and _are_minutes(span, duration.min(), half_life):
        doubt = "" if half_life else " If it is a short water scan, set TracerRadionuclide to O15."
        raise InputError(
            f"the whole scan would take {span:g} s, with frames of {duration.min():.2g} s: their "
            f"times look like minutes. Give them in seconds.{doubt}"
        )


def _are_minutes(span: float, shortest_frame: float, half_life: float | None) -> bool:
    """Whether a scan is too short if these are seconds, and not too long if they are minutes."""
    if span < _SHORTEST_SCAN:
        return True
    if half_life and span > _MOST_HALF_LIVES * half_life:
        return False
    return shortest_frame <= 2 and span <= (150 if shortest_frame >= 1 else 240)
