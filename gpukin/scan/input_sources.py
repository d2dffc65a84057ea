"""The small files behind an input that is not sampled throughout: late samples, a population."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpukin.blood.samples import Recording
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.blood_curves import blood_curves
from gpukin.io.blood_files import read_blood
from gpukin.io.sidecar import Sidecar
from gpukin.scan.blood_corrections import CorrectedBlood, Vessels
from gpukin.scan.blood_options import BloodOptions
from gpukin.scan.runs import Run, joined_frames
from gpukin.scan.scan_blood import require_promised_fraction

EARLIEST_ARRIVAL = 0.25
"""Minutes from the injection: a scan that starts by then has missed little or none of the bolus."""


@dataclass(frozen=True)
class InputSources:
    """All that goes into an input from the image or from a population, except for the image."""

    options: BloodOptions
    sidecar: Sidecar
    """The scan's."""
    samples: CorrectedBlood
    vessels: Vessels
    population: Recording | None
    """If it is given and the scan needs it."""

    @classmethod
    def read(cls, options: BloodOptions, runs: Sequence[Run], window: slice) -> "InputSources":
        """Read the files of the options, and refuse a scan for which they are not enough."""
        all_frames, sidecar = joined_frames(runs), runs[0].sidecar
        frames = all_frames[window]
        samples = CorrectedBlood.read(options, sidecar, frames, runs[1:])
        vessels = Vessels.choose(samples.files)
        with blame(" with ".join(map(str, options.blood))):
            require_promised_fraction(samples.files, vessels)
            if options.blood_from and any(one.parent_plasma for one in vessels.recordings):
                raise InputError(
                    "it holds a finished input function. Leave out --blood-from, or give the "
                    "samples of plasma and of the parent fraction."
                )
        population = None
        shows_bolus = options.blood_from and frames.start[0] <= EARLIEST_ARRIVAL
        if options.population_input and not shows_bolus:
            population = _read_population(options.population_input, frames)
        elif not all_frames.has_uptake:
            raise InputError(
                f"{runs[0].path}: the first frame starts at {frames.start[0]:g} min, so the image "
                "does not show the bolus. For patlak, give a population's curve with "
                "--population-input. Other models need arterial samples, without --blood-from."
            )
        return cls(options, sidecar, samples, vessels, population)


def _read_population(path: Path, frames: Frames) -> Recording:
    """Its times count from the injection, and its unit does not matter."""
    file = read_blood(path, injection=0, units=None)
    recording = file.recording if file.recording.activities else file.venous
    with blame(path):
        if recording.parent_plasma:
            recording = Recording(parent_plasma=recording.parent_plasma)
        curve = recording.whole_blood or recording.plasma or recording.parent_plasma
        if not curve:
            raise InputError("it has no activities. Add a column plasma_radioactivity or AIF.")
        whole_course = InputFunction(curve.time, curve.values)
        whole_course.require_peak()
        blood_curves(whole_course, frames.end[-1])  # refuses a curve that ends too soon
    return recording
