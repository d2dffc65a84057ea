"""Read a scan's blood files, and bring them into line with its tissue curves."""

from dataclasses import dataclass, field, replace

import numpy as np

from gpukin.blood.delay import estimate_delay
from gpukin.blood.prepare import PreparedBlood, prepare_blood
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.blood_curves import blood_curves
from gpukin.io.blood_files import read_blood, usual_blood_units
from gpukin.io.sidecar import Sidecar
from gpukin.workflows.options import FitOptions
from gpukin.workflows.setting import Setting

_UPTAKE = {True: (4e-4, 3), False: (7e-4, 1.5)}
"""Tissue over the plasma's integral, early on: what is possible with and without known units."""


@dataclass(frozen=True)
class Arterial:
    prepared: PreparedBlood
    files: str
    has_units: bool
    free_fraction: Setting | None
    _fitted: list[float] = field(default_factory=list)

    @classmethod
    def read(cls, options: FitOptions, sidecar: Sidecar, frames: Frames) -> "Arterial":
        files = [
            read_blood(path, sidecar.injection, sidecar.units, options.blood_units)
            for path in options.blood
        ]
        names = " with ".join(map(str, options.blood))
        with blame(names):
            if options.dispersion and all(
                f.sidecar.fields.get("DispersionCorrected") is True for f in files
            ):
                raise InputError("DispersionCorrected is true already. Leave out --dispersion.")
            corrected = any(f.recording.parent_fraction or f.recording.parent_plasma for f in files)
            if not corrected and any(file.promises_fraction for file in files):
                raise InputError(
                    "column metabolite_parent_fraction has no values. Fill it in; or, if plasma "
                    "needs no correction, set MetaboliteAvail to false in the file's JSON."
                )
            prepared = prepare_blood(
                [file.recording for file in files],
                options.parent_fit,
                options.ratio_fit,
                options.input_fit,
                options.dispersion / 60,
            )
            blood_curves(prepared.blood, frames.end[-1])
        has_units = bool(sidecar.units) and all(file.has_units for file in files)
        if not has_units:
            prepared.notes.append("A unit is not stated, so blood is taken to be in the scan's.")
        if (short := frames.end[-1] - prepared.blood.time[-1]) > 0.05:
            prepared.notes.append(f"Blood is extrapolated over the scan's last {short:.2g} min.")
        return cls(
            prepared,
            names,
            has_units,
            _free_fraction(options, [f.sidecar for f in files] + [sidecar]),
        )

    def aligned(
        self, frames: Frames, mean: Array, weights: Array, options: FitOptions
    ) -> tuple[InputFunction, dict[str, Setting]]:
        """The delayed input function, and the settings that made it."""
        blood = self.prepared.blood
        with blame(self.files):
            if options.delay != "fit":
                delay = Setting(options.delay, "s")
            elif frames.has_uptake:
                if not self._fitted:  # a shortened scan keeps its early frames, and so its delay
                    self._fitted.append(round(60 * estimate_delay(frames, blood, mean, weights), 1))
                delay = Setting(self._fitted[0], "s", "fitted to the mean curve")
            else:
                delay = Setting(0.0, "s", "not fitted, as the scan has no early frames")
            if abs(float(delay.value)) > 300:
                raise InputError(f"a delay of {delay.value:g} s is not plausible. Give seconds.")
        settings = {"delay": delay}
        for name, step in self.prepared.steps.items():
            origin = "default" if step.method == "interpolate" else "given"
            settings[f"{name} fit"] = Setting(step.method, origin=origin)
        if options.dispersion:
            settings["dispersion"] = Setting(options.dispersion, "s")
        return blood.delayed(float(delay.value) / 60), settings

    def checked(
        self, options: FitOptions, sidecar: Sidecar, frames: Frames, tissue: Array
    ) -> "Arterial":
        """Refuse blood whose units cannot be those of the tissue, unless its study shows a slip.

        It does if the other scans' blood files agree on a unit in which this one is plausible.
        """
        rate, (low, high) = self._uptake(frames, tissue), _UPTAKE[self.has_units]
        if low < rate < high:
            return self
        usual = {usual_blood_units(path) for path in options.blood}
        if self.has_units and not options.blood_units and len(usual) == 1 and (unit := usual.pop()):
            other = Arterial.read(replace(options, blood_units=unit), sidecar, frames)
            if _UPTAKE[False][0] < other._uptake(frames, tissue) < _UPTAKE[False][1]:
                other.prepared.notes.append(
                    f"Blood is read as {unit}, as the study's other blood files state. Its own "
                    f"stated unit would give an impossible K1 of {rate:.2g} per min."
                )
                return other
        raise InputError(
            f"{self.files}: blood and tissue would give a K1 of about {rate:.2g} per min, so "
            "their units seem to differ. State the true Units in each JSON, or give --blood-units."
        )

    def _uptake(self, frames: Frames, tissue: Array) -> float:
        plasma, _ = blood_curves(self.prepared.blood, frames.end[-1])
        frame = min(int(np.searchsorted(frames.mid, 3)), len(frames) - 1)
        return float(tissue[frame] / max(plasma.integral(frames.mid)[frame], 1e-300))


def _free_fraction(options: FitOptions, sidecars: list[Sidecar]) -> Setting | None:
    if options.free_fraction is not None:
        if not options.reference:
            raise InputError("--free-fraction is for BPF, which needs --reference as well.")
        return Setting(options.free_fraction)
    for sidecar in sidecars if options.reference else []:
        with sidecar.blamed():
            if percent := sidecar.number("PlasmaFreeFraction", 0):
                return Setting(percent / 100, origin=f"PlasmaFreeFraction, {percent:g}%")
    return None
