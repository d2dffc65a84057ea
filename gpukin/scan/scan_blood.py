"""A scan's blood files, read into its units and checked against its tissue."""

from dataclasses import dataclass, replace

from gpukin.blood.plausibility import POSSIBLE_K1, USUAL_K1, apparent_k1
from gpukin.blood.prepare import PreparedBlood, prepare_blood
from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import Frames
from gpukin.core.record import Recorded
from gpukin.forward.blood_curves import blood_curves
from gpukin.io.blood_files import BloodFile, read_blood, usual_blood_units
from gpukin.io.sidecar import Sidecar
from gpukin.scan.blood_options import BloodOptions


@dataclass(frozen=True)
class ScanBlood:
    """The blood that belongs to a scan, on the injection's clock and before any delay.

    Attributes
    ----------
    prepared : PreparedBlood
        The input function, and each fit that went into it.
    notes : tuple of str
        What the user should know about it.
    """

    prepared: PreparedBlood
    notes: tuple[str, ...]
    options: BloodOptions
    has_units: bool
    """Whether both the blood's and the scan's units are stated."""
    sidecars: tuple[Sidecar, ...]
    """Those of the blood files, then the scan's."""

    @classmethod
    def read(cls, options: BloodOptions, sidecar: Sidecar, frames: Frames) -> "ScanBlood":
        """Read the files of the options, for the scan with this sidecar and these frames."""
        files = [
            read_blood(path, sidecar.injection, sidecar.units, options.blood_units)
            for path in options.blood
        ]
        with blame(_names(options)):
            _require_consistent(files, options)
            prepared = prepare_blood(
                [file.recording for file in files],
                options.parent_fit,
                options.ratio_fit,
                options.input_fit,
                options.dispersion / 60,
            )
            blood_curves(prepared.blood, frames.end[-1])  # refuses samples that end too soon
        notes = list(prepared.notes)
        has_units = bool(sidecar.units) and all(file.has_units for file in files)
        if not has_units:
            notes.append("A unit is not stated, so blood is taken to be in the scan's.")
        unsampled = frames.end[-1] - prepared.blood.time[-1]
        if unsampled > 0.05:
            notes.append(f"Blood is extrapolated over the scan's last {unsampled:.2g} min.")
        sidecars = (*(file.sidecar for file in files), sidecar)
        return cls(prepared, tuple(notes), options, has_units, sidecars)

    @property
    def names(self) -> str:
        """The files, for a message."""
        return _names(self.options)

    @property
    def free_fraction(self) -> Recorded | None:
        """The free fraction in plasma, if a sidecar states it."""
        for sidecar in self.sidecars:
            with sidecar.blamed():
                percent = sidecar.number("PlasmaFreeFraction", 0)
            if percent:
                return Recorded(percent / 100, origin=f"PlasmaFreeFraction, {percent:g}%")
        return None

    @property
    def settings(self) -> dict[str, Recorded]:
        """How the input function was made."""
        settings = {}
        for name, step in self.prepared.steps.items():
            origin = "default" if step.method == "interpolate" else "given"
            settings[f"{name} fit"] = Recorded(step.method, origin=origin)
        if self.options.dispersion:
            settings["dispersion"] = Recorded(self.options.dispersion, "s")
        return settings

    def in_units_of(self, frames: Frames, tissue: Array) -> "ScanBlood":
        """Refuse blood whose units cannot be those of the tissue, unless its study shows a slip.

        It does if the other scans' blood files agree on a unit in which this one is plausible.
        """
        k1 = apparent_k1(frames, self.prepared.blood, tissue)
        low, high = POSSIBLE_K1 if self.has_units else USUAL_K1
        if low < k1 < high:
            return self
        unit, *others = {usual_blood_units(path) for path in self.options.blood}
        if unit and not others and self.has_units and not self.options.blood_units:
            options = replace(self.options, blood_units=unit)
            restated = ScanBlood.read(options, self.sidecars[-1], frames)
            if USUAL_K1[0] < apparent_k1(frames, restated.prepared.blood, tissue) < USUAL_K1[1]:
                note = (
                    f"Blood is read as {unit}, as the study's other blood files state. Its own "
                    f"stated unit would give an impossible K1 of {k1:.2g} per min."
                )
                return replace(restated, notes=(*restated.notes, note))
        raise InputError(
            f"{self.names}: blood and tissue would give a K1 of about {k1:.2g} per min, so "
            "their units seem to differ. State the true Units in each JSON, or give --blood-units."
        )


def _names(options: BloodOptions) -> str:
    return " with ".join(map(str, options.blood))


def _require_consistent(files: list[BloodFile], options: BloodOptions) -> None:
    is_corrected = all(file.sidecar.fields.get("DispersionCorrected") is True for file in files)
    if options.dispersion and is_corrected:
        raise InputError("DispersionCorrected is true already. Leave out --dispersion.")
    has_parent = any(one.recording.parent_fraction or one.recording.parent_plasma for one in files)
    if not has_parent and any(file.promises_fraction for file in files):
        raise InputError(
            "column metabolite_parent_fraction has no values. Fill it in; or, if plasma "
            "needs no correction, set MetaboliteAvail to false in the file's JSON."
        )
