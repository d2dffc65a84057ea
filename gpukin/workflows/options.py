"""The settings of a fit. Each is declared once, for the command line and for settings files."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.engine.task import Progress
from gpukin.models.intervals import METHODS

Stage: TypeAlias = Callable[[str, int], Progress | None]
"""Announces a step and its amount of work. Gives the function to report progress to, if any."""


def quietly(step: str, total: int) -> None:
    """The Stage that shows nothing."""


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text!r} is not a number. Write one with a decimal point and no unit.")
    return value


def whole(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise InputError(f"{text!r} is not a whole number from 0 up.")
    return int(text)


def within(low: float, high: float, parse: Callable[[str], float] = number) -> Callable[[str], Any]:
    def checked(text: str) -> float:
        try:
            if low <= (value := parse(text)) <= high:
                return value
        except InputError:
            pass
        raise InputError(
            f"{text!r} is not allowed. Give a {'whole ' * (parse is whole)}number from {low:g} to "
            f"{high:g}."
        )

    return checked


def numbers(text: str) -> list[float]:
    """Such as 1,2,4; or FIRST:LAST:COUNT."""
    if text.count(":") != 2:
        return listed(number)(text)
    first, last, count = text.split(":")
    return list(np.linspace(number(first), number(last), within(1, 5000, whole)(count)).tolist())


def number_or_fit(text: str) -> float | Literal["fit"]:
    return "fit" if text.lower() == "fit" else number(text)


def interval(text: str) -> tuple[float, float]:
    first, _, last = text.partition(":")
    if not (last and number(first) < number(last)):
        raise InputError(f"give START:END in minutes, such as 40:60, not {text!r}.")
    return number(first), number(last)


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise InputError(f"{text!r} is not allowed. Choose from {', '.join(choices)}.")
        return text.lower()

    return parse


def listed(parse: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [parse(part.strip()) for part in text.split(",")]


def switch(text: str) -> bool:
    return one_of("true", "false")(text) == "true"


def option(
    metavar: str, parse: Callable[[str], Any], about: str, default: Any = None, serves: str = ""
) -> Any:
    """A setting read from text. A default of () lets it repeat.

    `serves` names the model argument without which it has no use.
    """
    details = {"metavar": metavar, "parse": parse, "about": about, "serves": serves}
    return field(default=default, metadata=details)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class Options:
    """None means the default, or an estimate from the scan."""

    @classmethod
    def given(cls, texts: Mapping[str, Any]) -> Self:
        """From the command line."""
        return cls.parse(texts)

    @classmethod
    def parse(cls, given: Mapping[str, Any], spell: Callable[[str], str] = flag) -> Self:
        """From each option's text or plain value, or a list of them. None stands for not given."""
        known, values = {one.name: one for one in fields(cls)}, {}
        for key, value in given.items():
            if (one := known.get(key.replace("-", "_"))) is None:
                raise InputError(f"there is no setting {key!r}. Choose from {', '.join(known)}.")
            with blame(spell(key)):
                texts = list(map(_text, value if isinstance(value, list | tuple) else [value]))
                if value is not None and one.default == ():
                    values[one.name] = tuple(map(one.metadata["parse"], texts))
                elif value is not None:
                    values[one.name] = one.metadata["parse"](",".join(texts))
        return cls(**values)


@dataclass(frozen=True)
class RunOptions(Options):
    seed: int = option("N", whole, "Random results depend on this alone. Default: 0.", 0)
    backend: str = option("NAME", str, "auto (default), cuda, cpu or numpy.", "auto")
    report: bool = option("", switch, "Write the HTML report.", True)


@dataclass(frozen=True)
class ScanOptions(RunOptions):
    sidecar: tuple[Path, ...] = option("JSON", Path, "Default: found by the scan's BIDS name.", ())
    mask: Path | None = option("NIFTI", Path, "Voxels to fit. Default: made from the data.")
    labels: Path | None = option("DSEG", Path, "A label image, whose regions are fitted or named.")
    reference: str | None = option(
        "X", str, "A mask image, a one-region table, a column, or labels.", serves="reference"
    )
    weights: str | None = option(
        "W", str, "decay (default), duration, uniform, counts, or a table."
    )
    window: tuple[float, float] | None = option("A:B", interval, "Use only these minutes.")


@dataclass(frozen=True)
class TaskOptions(ScanOptions):
    task: tuple[list[tuple[float, float]], ...] = option(
        "A:B", listed(interval), "A block of the task, in minutes; repeat for more.", (), "task"
    )
    events: Path | None = option(
        "TSV", Path, "Instead of --task. Default: by its BIDS name.", serves="task"
    )
    trial_type: tuple[str, ...] = option("NAME", str, "The events that are the task.", (), "task")
    onsets: list[float] | None = option(
        "A:B:N", numbers, "Of responses, from the task's start. Default: 0.", serves="task"
    )
    peaks: list[float] | None = option(
        "A:B:N", numbers, "Of responses, from their onset. Default: 1:15:17.", serves="task"
    )
    sharpness: list[float] | None = option(
        "A,B", numbers, "Of responses. Default: 1.", serves="task"
    )
    rest: Path | None = option("PET", Path, "A scan with no task, as the null.", serves="task")


@dataclass(frozen=True)
class FitOptions(TaskOptions):
    k2prime: float | None = option(
        "K", number, "The reference's efflux rate, per min. Default: estimated.", serves="k2prime"
    )
    high_binding: str | None = option(
        "X", str, "The region to estimate k2' and t* from. Default: the highest."
    )
    tstar: float | None = option("MIN", number, "Fit frames from this mid-time on.", serves="tstar")
    last_frames: int | None = option("N", whole, "Instead of --tstar.", serves="tstar")
    blood: tuple[Path, ...] = option("FILE", Path, "Blood samples; repeat to merge.", (), "blood")
    blood_units: str | None = option(
        "UNIT", str, "In place of what the files state.", serves="blood"
    )
    vb: float | Literal["fit"] | None = option(
        "V|fit", number_or_fit, "Blood fraction. Default: 0.05 given whole blood.", serves="vb"
    )
    delay: float | Literal["fit"] = option(
        "SECONDS|fit", number_or_fit, "Move the blood later. Default: fit.", "fit", "blood"
    )
    dispersion: float = option("SECONDS", number, "Undo the sampler's dispersion.", 0, "blood")
    parent_fit: str = option(
        "NAME", str, "interpolate (default), biexponential or hill.", "interpolate", "blood"
    )
    ratio_fit: str = option(
        "NAME",
        str,
        "Plasma to blood: interpolate (default), constant or linear.",
        "interpolate",
        "blood",
    )
    input_fit: str = option(
        "NAME", str, "interpolate (default) or exponentials.", "interpolate", "blood"
    )
    free_fraction: float | None = option(
        "F", number, "Of plasma, from 0 to 1, for BPF. Default: the sidecar's.", serves="blood"
    )
    irreversible: bool = option("", switch, "2tc with k4 = 0, for Ki.", False, "irreversible")
    bootstrap: int = option("N", whole, "Replicates for standard errors and intervals.", 0)
    bootstrap_method: str = option("NAME", one_of(*METHODS), "wild (default) or residual.", "wild")

    def __post_init__(self) -> None:
        if self.tstar is not None and self.last_frames is not None:
            raise InputError("give --tstar or --last-frames, not both.")
