"""What a simulation study's file may hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.core.frames import MAX_FRAMES, Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.blocks import Blocks
from gpukin.forward.kinetics import Competition, bolus
from gpukin.io.nifti import Image
from gpukin.io.text import read_toml
from gpukin.io.volumes import read_labels
from gpukin.models.registry import MODELS
from gpukin.release.detect import METHODS
from gpukin.simulate.anatomy import REGIONS, Anatomy, Region, brain
from gpukin.simulate.phantom import EXTENTS, TASK_FRAMES, TYPICAL_FRAMES, Phantom, schedule
from gpukin.workflows.options import (
    Options,
    interval,
    listed,
    number,
    one_of,
    option,
    switch,
    whole,
    within,
)

READY = sorted(
    one.name.removesuffix(".toml") for one in files("gpukin.simulate").joinpath("studies").iterdir()
)
Part = TypeVar("Part", bound=Options)
PHANTOM_PARTS = ("scan", "phantom", "kinetics", "regions")
Tables = dict[str, list[dict[str, Any]]]
"""A study's results: rows, by the name of their table."""


def key(parse: Callable[[str], Any], default: Any = None) -> Any:
    return option("", parse, "", default)


def _frames(text: str) -> Frames:
    blocks = [part.lower().partition("x")[::2] for part in text.split(",")]
    if not all(seconds for _, seconds in blocks):
        raise InputError(f'write frames as count x seconds, such as "6x30, 12x300", not {text!r}.')
    return schedule(
        *((within(1, MAX_FRAMES, whole)(n.strip()), within(0.5, 7200)(s)) for n, s in blocks)
    )


@dataclass(frozen=True)
class ScanPart(Options):
    frames: Frames | None = key(_frames)
    half_life: float = key(within(1, 1e4), 20.36)
    kbol: float | None = key(within(1, 1000))

    def timing(self, default: Frames) -> tuple[Frames, InputFunction]:
        frames = self.frames or default
        return Frames(frames.start, frames.duration, self.half_life), bolus(self.kbol)


@dataclass(frozen=True)
class TissuePart(Options):
    K1: float = key(within(1e-4, 5), 0.4)
    k2: float = key(within(1e-4, 5), 0.04)
    k3: float = key(within(0, 5), 0.0)
    k4: float = key(within(0, 5), 0.0)
    vb: float = key(within(0, 0.9), 0.0)
    reference_K1: float = key(within(1e-4, 5), 0.35)
    reference_k2: float = key(within(1e-4, 5), 0.1)


@dataclass(frozen=True)
class KineticsPart(Options):
    kon: float = key(within(1e-4, 1), Competition.kon)
    koff: float = key(within(1e-3, 2), Competition.koff)
    specific_activity: float = key(within(100, 1e9), Competition.specific_activity)
    kon_da: float = key(within(1e-5, 0.1), Competition.kon_da)
    koff_da: float = key(within(0.01, 30), Competition.koff_da)
    basal: float = key(within(0, 1000), Competition.basal)
    peak: float = key(within(0.5, 60), Competition.peak)


@dataclass(frozen=True)
class RegionPart(Options):
    name: str = key(str, "unnamed")
    label: int = key(within(1, 2**31, whole), 0)
    K1: float = key(within(1e-4, 5), 0.16)
    k2: float = key(within(1e-4, 5), 0.384)
    BPND: float = key(within(0, 30), 0.0)
    role: Any = key(one_of("background", "reference", "target", "control"), "background")


@dataclass(frozen=True)
class PhantomPart(Options):
    labels: Path | None = key(Path)
    task: list[tuple[float, float]] | None = key(listed(interval))
    extent: str = key(one_of(*EXTENTS), "localized")
    rise: float = key(within(0, 5000), Phantom.rise)
    parkinson: bool = key(switch, False)
    noise: float = key(within(0, 2), Phantom.noise)
    blur: float = key(within(0, 20), Phantom.blur)
    correlation: float = key(within(0, 20), Phantom.correlation)
    subject: int = key(whole, 0)


@dataclass(frozen=True)
class StudyPart(Options):
    study: str = key(one_of(*READY), "")
    seed: int = key(whole, 0)


@dataclass(frozen=True)
class RecoveryPart(StudyPart):
    models: list[str] | None = key(listed(one_of(*MODELS)))
    noise: list[float] | None = key(listed(within(0, 2)))
    lengths: list[float] | None = key(listed(within(1, 720)))
    curves: int = key(within(10, 10**10, whole), 100_000)
    replicates: int = key(within(0, 10_000, whole), 100)
    coverage_curves: int = key(within(10, 10**6, whole), 1000)
    tstar: float = key(number, 20.0)


@dataclass(frozen=True)
class ScansPart(StudyPart):
    realizations: int = key(within(1, 1000, whole), 50)


@dataclass(frozen=True)
class DetectionPart(ScansPart):
    methods: list[str] | None = key(listed(one_of(*METHODS)))
    denoise: bool = key(switch, True)
    extents: list[str] | None = key(listed(one_of(*list(EXTENTS)[1:])))
    rises: list[float] | None = key(listed(within(0, 5000)))


@dataclass(frozen=True)
class StudyFile:
    """A study's settings: a TOML file's tables, whose paths count from `folder`."""

    tables: Mapping[str, Any]
    folder: Path = Path()

    @classmethod
    def open(cls, name: str | Path) -> "StudyFile":
        """A file, or the name of a ready one."""
        path = Path(name)
        if not path.is_file() and path.stem in READY and path.parent == Path():
            path = Path(str(files("gpukin.simulate") / "studies" / f"{path.stem}.toml"))
        elif not path.is_file():
            raise InputError(f"{path}: there is no such file. Ready studies: {', '.join(READY)}.")
        return cls(read_toml(path), path.parent)

    @property
    def kind(self) -> str:
        if "study" not in self.tables:
            raise InputError(
                f'say which study it is: study = "{READY[0]}". Choose from {", ".join(READY)}.'
            )
        with blame("study"):
            return str(one_of(*READY)(str(self.tables["study"])))

    def top(self, kind: type[Part], *sections: str) -> Part:
        """The keys outside any table. Only these `sections` may be there."""
        for name in self.tables.keys() - {*sections, *(one.name for one in fields(kind))}:
            allowed = [*(one.name for one in fields(kind)), *sections]
            raise InputError(
                f"there is no setting {name!r}. A {self.kind} study has {', '.join(allowed)}."
            )
        return kind.parse({k: v for k, v in self.tables.items() if k not in sections}, str)

    def part(self, kind: type[Part], name: str) -> Part:
        return _parsed(kind, self.tables.get(name, {}), f"[{name}]")

    def recovery_scan(self) -> tuple[Frames, InputFunction]:
        return self.part(ScanPart, "scan").timing(TYPICAL_FRAMES)

    def phantom(self, backend: str, whole: bool) -> Phantom:
        own, (frames, blood) = (
            self.part(PhantomPart, "phantom"),
            self.part(ScanPart, "scan").timing(TASK_FRAMES),
        )
        task = tuple(own.task or Phantom.task)
        with blame("[phantom]: task"):
            Blocks.of(task, frames)
        kinetics = Competition(**vars(self.part(KineticsPart, "kinetics")))
        rest = {name: value for name, value in vars(own).items() if name not in ("labels", "task")}
        return Phantom(
            self._anatomy(own.labels),
            frames,
            blood,
            kinetics,
            task,
            whole=whole,
            backend=backend,
            **rest,
        )

    def _anatomy(self, labels: Path | None) -> Anatomy:
        given = self.tables.get("regions", [])
        if not isinstance(given, list):
            raise InputError("write each region under its own [[regions]].")
        parts = [_parsed(RegionPart, one, "[[regions]]") for one in given]
        regions = tuple(Region(**vars(part)) for part in parts)
        if labels:
            image = Image.open(self.folder / labels)
            anatomy = Anatomy(
                read_labels(image.path, image).reshape(image.shape, order="F"),
                image.affine,
                regions,
            )
        else:
            anatomy = replace(
                brain(), regions=tuple({one.label: one for one in (*REGIONS, *regions)}.values())
            )
        for label in {one.label for one in regions} - set(
            np.unique(anatomy.labels[anatomy.labels > 0])
        ):
            raise InputError(
                f"[[regions]]: no voxel has label {label}. Give each region one of the image's."
            )
        for role in (role for role in ("reference", "target") if not anatomy.having(role).any()):
            raise InputError(f'[[regions]]: one must have role = "{role}".')
        return anatomy


def _parsed(kind: type[Part], table: object, name: str) -> Part:
    with blame(name):
        if not isinstance(table, dict):
            raise InputError("this must be a table of keys.")
        return kind.parse(table, str)
