"""Bring a scan's blood files to one footing: the same clock, unit, decay reference and vessel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gpukin.blood.prepare import undispersed
from gpukin.blood.samples import Recording
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import Frames
from gpukin.core.input_function import ARRIVAL_SHARE
from gpukin.core.record import Recorded
from gpukin.io.blood_files import BloodFile, read_blood
from gpukin.io.names import labels_of
from gpukin.io.sidecar import Sidecar
from gpukin.scan.blood_options import BloodOptions
from gpukin.scan.runs import Run

_MOST_HALF_LIVES = 20  # nothing is left to measure after these
_BOLUS_ARRIVES = (-1.5, 3)  # minutes from the injection, allowing for clocks that differ a little
_OTHER_CLOCK = 120  # seconds: a fitted delay makes up for a smaller slip, or refuses it


@dataclass
class CorrectedBlood:
    """Blood files whose activities are decay-corrected to the injection, and what that took."""

    files: list[BloodFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Recorded] = field(default_factory=dict)

    @classmethod
    def read(
        cls, options: BloodOptions, sidecar: Sidecar, frames: Frames, later: Sequence[Run]
    ) -> "CorrectedBlood":
        """Read the files for the run with this sidecar, and for any later runs of its injection."""
        blood = cls()
        units = sidecar.units
        for path in options.blood:
            own = _sidecar_for(path, sidecar, later)
            file = read_blood(path, own.injection, units, options.blood_units)
            units = file.units or units
            with blame(path):
                _require_scan_clock(file, own.injection)
                blood.files.append(blood._decay_corrected(file, options.blood_decay, own, frames))
        blood._undo_dispersion(options.dispersion)
        blood.notes = list(dict.fromkeys(blood.notes))
        return blood

    def _decay_corrected(
        self, file: BloodFile, declared: str, sidecar: Sidecar, frames: Frames
    ) -> BloodFile:
        if declared != "timezero":
            self.settings["blood decay"] = Recorded(declared)
        if declared == "uncorrected":
            rate = _decay_rate(sidecar, "it is not decay-corrected", _last_time(file))
            self.notes.append(
                f"Blood was corrected for decay (half-life {sidecar.half_life:g} min)."
            )
            return replace(
                file,
                recording=file.recording.scaled(lambda time: np.exp(rate * time)),
                venous=file.venous.scaled(lambda time: np.exp(rate * time)),
            )
        if declared == "injection" or not sidecar.injection:
            return file
        self.settings["blood decay"] = Recorded(declared, origin="default")
        factor = self._from_time_zero(sidecar, frames)
        return replace(
            file,
            recording=file.recording.scaled(lambda _: factor),
            venous=file.venous.scaled(lambda _: factor),
        )

    def _from_time_zero(self, sidecar: Sidecar, frames: Frames) -> float:
        """What to multiply by, for a correction to TimeZero to become one to the injection."""
        if _leaves_reference_unstated(sidecar):
            self.notes.append(
                "ImageDecayCorrectionTime is not stated, so the scan is taken to be "
                "decay-corrected to the same moment as its blood."
            )
            return float(sidecar.decay_factors(frames, absolute=True)[0])
        minutes = sidecar.injection / 60
        side = "before" if minutes > 0 else "after"
        moment = f"TimeZero, {abs(sidecar.injection):g} s {side} the injection"
        rate = _decay_rate(sidecar, f"it is taken as decay-corrected to {moment}", minutes)
        self.notes.append(
            f"Blood is taken as decay-corrected to {moment}, as PET-BIDS defines it. If it is "
            "corrected to the injection, give --blood-decay injection."
        )
        return float(np.exp(-rate * minutes))

    def _undo_dispersion(self, given: float | None) -> None:
        """Correct the autosamplers, or else every file, unless a file's own sidecar forbids it."""
        active = [i for i, file in enumerate(self.files) if file.recording.activities]
        active = active or [i for i, file in enumerate(self.files) if file.venous.activities]
        samplers = [i for i in active if _is_autosampler(self.files[i])]
        due = [i for i in samplers or active if not self.files[i].states("DispersionCorrected")]
        if given and active and not due:
            path = self.files[(samplers or active)[0]].path
            raise InputError(
                f"{path}: DispersionCorrected is true already. Leave out --dispersion."
            )
        for index in due:
            file = self.files[index]
            seconds = given
            if given is None and samplers and file.states("DispersionCorrected") is False:
                with file.sidecar.blamed():
                    seconds = file.sidecar.number("DispersionConstant", 0)
            if seconds:
                with blame(file.path):
                    recording, venous = undispersed([file.recording, file.venous], seconds / 60)
                self.files[index] = replace(file, recording=recording, venous=venous)
                origin = "given" if given else "DispersionConstant"
                self.settings["dispersion"] = Recorded(seconds, "s", origin)


@dataclass(frozen=True)
class Vessels:
    """The recordings that make the input: arterial ones, and venous ones only for want of those."""

    recordings: list[Recording]
    venous_used: dict[str, str]
    """By the name of each file, what the input takes from its venous samples."""
    left_out: list[str]
    """The names of the files whose venous samples are not used."""

    @classmethod
    def choose(cls, files: Sequence[BloodFile]) -> "Vessels":
        recordings = [file.recording for file in files]
        has_input = any(one.parent_plasma for one in recordings)
        has_plasma = has_input or any(one.plasma for one in recordings)
        has_fraction = has_input or any(one.parent_fraction for one in recordings)
        used, left_out = {}, []
        for file in files:
            venous = file.venous
            if not (venous.activities or venous.parent_fraction):
                continue
            if not has_plasma:
                recordings.append(venous)
                used[file.path.name] = "plasma" if venous.plasma else "samples"
            elif venous.parent_fraction and not has_fraction:
                recordings.append(Recording(parent_fraction=venous.parent_fraction))
                used[file.path.name] = "parent fraction"
            else:
                left_out.append(file.path.name)
        return cls(recordings, used, left_out)

    @property
    def corrects_metabolites(self) -> bool:
        """Whether there is a parent fraction, or plasma that is corrected already."""
        return any(one.parent_fraction or one.parent_plasma for one in self.recordings)


def _sidecar_for(path: Path, first: Sidecar, later: Sequence[Run]) -> Sidecar:
    """That of the run after which a file is named, as each run has its own TimeZero."""
    own = labels_of(path)
    for run in later:
        labels = labels_of(run.path)
        if "run" in own and own["run"] == labels.get("run"):
            return run.sidecar
    return first


def _leaves_reference_unstated(sidecar: Sidecar) -> bool:
    """Whether the scan is decay-corrected, but does not say to which moment."""
    is_corrected = str(sidecar.fields.get("ImageDecayCorrected")).lower() not in ("false", "0")
    return is_corrected and "ImageDecayCorrectionTime" not in sidecar.fields


def _decay_rate(sidecar: Sidecar, why: str, minutes: float) -> float:
    """The decay constant per minute, for a correction that spans so many minutes."""
    if sidecar.half_life is None:
        raise InputError(
            f"{why}, and the radionuclide is unknown. Set TracerRadionuclide in the scan's "
            "sidecar, or give --blood-decay injection if the blood is corrected to the injection."
        )
    if abs(minutes) > _MOST_HALF_LIVES * sidecar.half_life:
        raise InputError(
            f"{why}, but {abs(minutes):.4g} min leave no activity to correct. Check "
            "TracerRadionuclide, and that all times are seconds from TimeZero."
        )
    return float(np.log(2) / sidecar.half_life)


def _last_time(file: BloodFile) -> float:
    activities = [*file.recording.activities.values(), *file.venous.activities.values()]
    return max((float(series.time[-1]) for series in activities), default=0)


def _is_autosampler(file: BloodFile) -> bool:
    is_named = "auto" in labels_of(file.path).get("recording", "").lower()
    return is_named or file.recording.is_continuous


def _require_scan_clock(file: BloodFile, injection: float) -> None:
    """Refuse a file whose bolus arrives at its own time 0, if the injection was long from then."""
    if abs(injection) < _OTHER_CLOCK:
        return
    low, high = _BOLUS_ARRIVES
    for series in file.recording.activities.values():
        first = np.argmax(series.values > ARRIVAL_SHARE * series.values.max())
        arrival = series.time[first]
        on_own_clock = arrival + injection / 60
        has_rise = np.any(series.values[series.time < arrival + high] > 2 * series.values[0])
        if has_rise and 0 <= on_own_clock < high and not low < arrival < high:
            raise InputError(
                f"its activity arrives {arrival:.3g} min from the injection, so its times seem to "
                f"count from the injection, although InjectionStart is {injection:g} s. Give "
                "them in seconds from the scan's TimeZero."
            )
