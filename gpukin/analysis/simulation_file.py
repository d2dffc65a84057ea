"""What a simulation study's file may hold, and the scans and phantoms that it describes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.core.frames import MAX_ACQUISITION, MAX_FRAMES, Frames
from gpukin.core.input_function import InputFunction
from gpukin.core.options import Options, convert, intervals, option, within
from gpukin.engine.task import Progress
from gpukin.forward.blocks import Blocks
from gpukin.forward.kinetics import Competition, bolus
from gpukin.io.nifti import Image
from gpukin.io.text import read_toml
from gpukin.io.volumes import read_labels
from gpukin.models.intervals import MAX_REPLICATES
from gpukin.release.detect import METHODS
from gpukin.simulate.anatomy import REGIONS, Anatomy, Region, brain
from gpukin.simulate.movement import Movement
from gpukin.simulate.phantom import (
    EXTENTS,
    FLOW_PLACES,
    TASK_FRAMES,
    TYPICAL_FRAMES,
    Phantom,
    schedule,
)

_READY_FILES = files("gpukin.simulate") / "studies"
READY = tuple(sorted(one.name.removesuffix(".toml") for one in _READY_FILES.iterdir()))
PHANTOM_PARTS = ("scan", "phantom", "kinetics", "regions", "movements")

Part = TypeVar("Part", bound=Options)
Tables: TypeAlias = dict[str, list[dict[str, Any]]]
"""A study's results: rows, by the name of their table."""
Share: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any], Progress | None], Iterator[Any]]
"""Gives a function's result for each job in order, perhaps from a cluster, and reports progress."""

_Rate: TypeAlias = Annotated[float, within(1e-4, 5)]
_Noise: TypeAlias = Annotated[float, within(0, 2)]
_Rise: TypeAlias = Annotated[float, within(0, 5000)]
_Width: TypeAlias = Annotated[float, within(0, 20)]
_Offset: TypeAlias = Annotated[float, within(-20, 20)]  # mm or degrees
_Seed: TypeAlias = Annotated[int, within(0, 2**63 - 1)]


def _among(names: Sequence[str], default: Sequence[str]) -> Any:
    """A key that lists some of these names."""
    return option("", default=tuple(default), kind=list[Literal[tuple(names)]])  # type: ignore[misc]


def _frames(given: Any, folder: Path) -> Frames:
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    blocks = []
    for block in text.split(","):
        count, _, seconds = block.lower().partition("x")
        if not seconds:
            raise InputError(
                f'write frames as count x seconds, such as "6x30, 12x300", not {text!r}.'
            )
        count = convert(count, Annotated[int, within(1, MAX_FRAMES)])
        blocks.append((int(count), convert(seconds, Annotated[float, within(0.5, 7200)])))
    return schedule(*blocks)


def _along_axes(given: Any, folder: Path) -> tuple[float, ...]:
    if not isinstance(given, list | tuple) or len(given) != 3:
        raise InputError(f"give a number for each axis, such as [0, 0.6, 0.8], not {given!r}.")
    return tuple(convert(one, _Offset) for one in given)


@dataclass(frozen=True)
class ScanPart(Options):
    frames: Frames | None = option("", read=_frames)
    half_life: Annotated[float, within(1, 1e4)] | None = TYPICAL_FRAMES.half_life
    kbol: Annotated[float, within(1, 1000)] | None = None

    def timing(self, default: Frames) -> tuple[Frames, InputFunction]:
        frames = self.frames or default
        return Frames(frames.start, frames.duration, self.half_life), bolus(self.kbol)


@dataclass(frozen=True)
class TissuePart(Options):
    K1: _Rate = 0.4
    k2: _Rate = 0.04
    k3: Annotated[float, within(0, 5)] = 0.0
    k4: Annotated[float, within(0, 5)] = 0.0
    vb: Annotated[float, within(0, 0.9)] = 0.0
    reference_K1: _Rate = 0.35
    reference_k2: _Rate = 0.1


@dataclass(frozen=True)
class KineticsPart(Options):
    kon: Annotated[float, within(1e-4, 1)] = Competition.kon
    koff: Annotated[float, within(1e-3, 2)] = Competition.koff
    specific_activity: Annotated[float, within(100, 1e9)] = Competition.specific_activity
    kon_da: Annotated[float, within(1e-5, 0.1)] = Competition.kon_da
    koff_da: Annotated[float, within(0.01, 30)] = Competition.koff_da
    basal: Annotated[float, within(0, 1000)] = Competition.basal
    peak: Annotated[float, within(0.5, 60)] = Competition.peak
    onset: Annotated[float, within(-30, 60)] = Competition.onset
    sharpness: Annotated[float, within(0.1, 20)] = Competition.sharpness
    sustained: bool = Competition.sustained


@dataclass(frozen=True)
class MovementPart(Options):
    start: Annotated[float, within(0, MAX_ACQUISITION)] | None = None
    shift: tuple[float, ...] = option("", default=Movement.shift, read=_along_axes)
    rotation: tuple[float, ...] = option("", default=Movement.rotation, read=_along_axes)
    duration: Annotated[float, within(0, MAX_ACQUISITION)] = Movement.duration


@dataclass(frozen=True)
class RegionPart(Options):
    name: str = "unnamed"
    label: Annotated[int, within(1, 2**31)] = 0
    K1: _Rate = 0.16
    k2: _Rate = 0.384
    BPND: Annotated[float, within(0, 30)] = Region.BPND
    role: Literal["background", "reference", "target", "control"] = Region.role


@dataclass(frozen=True)
class PhantomPart(Options):
    labels: Path | None = None
    task: tuple[tuple[float, float], ...] = option("", default=Phantom.task, read=intervals)
    extent: str = option("", default="localized", kind=Literal[tuple(EXTENTS)])
    rise: _Rise = Phantom.rise
    parkinson: bool = Phantom.parkinson
    noise: _Noise = Phantom.noise
    blur: _Width = Phantom.blur
    correlation: _Width = Phantom.correlation
    subject: _Seed = Phantom.subject
    vb: Annotated[float, within(0, 0.9)] = Phantom.vb
    k5: Annotated[float, within(0, 5)] = Phantom.k5
    k6: Annotated[float, within(0, 5)] = Phantom.k6
    flow: Annotated[float, within(-0.9, 3)] = Phantom.flow
    flow_in: str = option("", default=Phantom.flow_in, kind=Literal[FLOW_PLACES])


@dataclass(frozen=True)
class StudyPart(Options):
    study: str = option("", default="", kind=Literal[READY])
    seed: _Seed = 0


@dataclass(frozen=True)
class RecoveryPart(StudyPart):
    models: Sequence[str] = option("", default=(), kind=list[str])
    noise: Sequence[float] = option("", default=(0.1,), kind=list[_Noise])
    lengths: list[Annotated[float, within(1, MAX_ACQUISITION)]] | None = None
    curves: Annotated[int, within(10, 10**10)] = 100_000
    replicates: Annotated[int, within(0, MAX_REPLICATES)] = 100
    coverage_curves: Annotated[int, within(10, 10**6)] = 1000
    tstar: float = 20.0


@dataclass(frozen=True)
class ScansPart(StudyPart):
    realizations: Annotated[int, within(1, 1000)] = 50


@dataclass(frozen=True)
class DetectionPart(ScansPart):
    methods: Sequence[str] = _among(list(METHODS), default=list(METHODS))
    denoise: bool = True
    extents: Sequence[str] = _among(list(EXTENTS)[1:], default=list(EXTENTS)[1:])
    rises: Sequence[float] = option("", default=(0.0, 100, 200, 300, 400), kind=list[_Rise])


@dataclass(frozen=True)
class StudyFile:
    """A study's settings: a TOML file's tables, whose paths count from `folder`."""

    tables: Mapping[str, Any]
    folder: Path = Path()

    @classmethod
    def open(cls, name: str | Path) -> "StudyFile":
        """From a file, or from the name of a ready study."""
        path = Path(name)
        if not path.is_file() and path.stem in READY and path.parent == Path():
            path = Path(str(_READY_FILES / f"{path.stem}.toml"))
        elif not path.is_file():
            raise InputError(f"{path}: there is no such file. Ready studies: {', '.join(READY)}.")
        return cls(read_toml(path), path.parent)

    @property
    def kind(self) -> str:
        """Which of the READY studies it is a variant of."""
        if "study" not in self.tables:
            raise InputError(
                f'say which study it is: study = "{READY[0]}". Choose from {", ".join(READY)}.'
            )
        return StudyPart.parse({"study": self.tables["study"]}).study

    def top(self, kind: type[Part], *sections: str) -> Part:
        """The keys outside any table. Only these `sections` may be there."""
        allowed = [*kind.declared(), *sections]
        for name in self.tables:
            if name not in allowed:
                raise InputError(
                    f"there is no setting {name!r}. A {self.kind} study has {', '.join(allowed)}."
                )
        return kind.parse({key: value for key, value in self.tables.items() if key not in sections})

    def part(self, kind: type[Part], name: str) -> Part:
        """The keys of one table."""
        return self._parsed(kind, self.tables.get(name, {}), f"[{name}]")

    def recovery_scan(self) -> tuple[Frames, InputFunction]:
        return self.part(ScanPart, "scan").timing(TYPICAL_FRAMES)

    def phantom(self, backend: str, whole: bool) -> Phantom:
        own = self.part(PhantomPart, "phantom").values()
        frames, blood = self.part(ScanPart, "scan").timing(TASK_FRAMES)
        with blame("[phantom]: task"):
            Blocks.of(own["task"], frames)
        kinetics = Competition(**self.part(KineticsPart, "kinetics").values())
        anatomy = self._anatomy(own.pop("labels"))
        own["movements"] = tuple(
            Movement(**part.values() | ({"start": own["task"][0][0]} if part.start is None else {}))
            for part in self._each(MovementPart, "movement")
        )
        return Phantom(anatomy, frames, blood, kinetics, whole=whole, backend=backend, **own)

    def _anatomy(self, labels: Path | None) -> Anatomy:
        regions = tuple(Region(**part.values()) for part in self._each(RegionPart, "region"))
        if labels:
            image = Image.open(labels)
            volume = read_labels(image, image).reshape(image.shape, order="F")
            anatomy = Anatomy(volume, image.affine, regions)
        else:
            by_label = {one.label: one for one in (*REGIONS, *regions)}
            anatomy = replace(brain(), regions=tuple(by_label.values()))
        present = np.unique(anatomy.labels[anatomy.labels > 0])
        for region in regions:
            if region.label not in present:
                raise InputError(
                    f"[[regions]]: no voxel has label {region.label}. Give each region one of the "
                    "image's."
                )
        for role in ("reference", "target"):
            if not anatomy.having(role).any():
                raise InputError(f'[[regions]]: one must have role = "{role}".')
        return anatomy

    def _each(self, kind: type[Part], noun: str) -> list[Part]:
        """The tables of an array, which is named by the noun's plural."""
        given = self.tables.get(f"{noun}s", [])
        if not isinstance(given, list):
            raise InputError(f"write each {noun} under its own [[{noun}s]].")
        return [self._parsed(kind, one, f"[[{noun}s]]") for one in given]

    def _parsed(self, kind: type[Part], table: object, name: str) -> Part:
        with blame(name):
            if not isinstance(table, dict):
                raise InputError("this must be a table of keys.")
            return kind.parse(table, self.folder)
