"""Options that are declared once, and read alike from the command line, TOML and Python.

An option is a field of a dataclass. Its annotation says what it may hold, and msgspec checks each
value against that. Text is first turned into the numbers, lists or intervals that it spells.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from functools import cache
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

import numpy as np

from gpukin.core.errors import InputError, blame, suggest

_MOST_IN_RANGE = 5000


@dataclass(frozen=True)
class Option:
    """All that is declared about one option of a command, or one setting of a model."""

    about: str = ""
    metavar: str = ""
    """What stands for its value in the help."""
    kind: Any = None
    """The type of its value. By default, this is its field's annotation."""
    read: Callable[[Any, Path], Any] | None = None
    """Takes the place of `kind`: it is given the value, and the folder that paths count from."""
    repeats: bool = False
    """Whether the command line may give it several times."""
    serves: str = ""
    """The argument of a model's constructor without which it has no use."""
    unit: str = ""
    check: Callable[[Any], Any] | None = None
    """For a model's setting: refuses an impossible value, and gives the one to keep."""
    estimate: Callable[..., Any] | None = None
    """For a model's setting: finds its value from a scan; see `gpukin.models.model.setting`."""
    default: Any = None
    required: bool = False
    """Whether it has no default."""

    @property
    def help(self) -> str:
        """What it is for, what it may be, and its default."""
        choices = ""
        if get_origin(self.kind) is Literal:
            choices = f" One of {', '.join(get_args(self.kind))}."
        is_plain = self.default is not None and not isinstance(self.default, bool)
        if self.estimate or not (is_plain and np.size(self.default)):
            return self.about + choices
        return f"{self.about}{choices} Default: {spell_value(self.default)}."

    def value_of(self, given: Any, folder: Path) -> Any:
        """The typed value that was given as text, or as a value of TOML or Python."""
        if self.read:
            return self.read(given, folder)
        return convert(given, self.kind, folder)


def option(about: str, metavar: str = "", default: Any = None, **details: Any) -> Any:
    """Declare a field of an `Options` class. `details` are further attributes of `Option`."""
    return field(default=default, metadata={"option": Option(about, metavar, **details)})


def options_of(kind: Any) -> dict[str, Option]:
    """The options that a dataclass declares. A field that says nothing more is one too."""
    return dict(_options_of(kind))


@cache
def _options_of(kind: Any) -> dict[str, Option]:
    annotations = get_type_hints(kind, include_extras=True)
    found = {}
    for one in fields(kind):
        if declared := one.metadata.get("option", Option()):
            found[one.name] = replace(
                declared,
                kind=declared.kind or annotations[one.name],
                default=None if one.default is MISSING else one.default,
                required=one.default is MISSING,
            )
    return found


def flag(name: str) -> str:
    """An option's name on the command line."""
    return f"--{name.replace('_', '-')}"


def read_options(
    declared: Mapping[str, Option],
    given: Mapping[str, Any],
    folder: Path = Path(),
    spell: Callable[[str], str] = str,
) -> dict[str, Any]:
    """The typed value of each given option. None stands for one that was not given."""
    values = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in declared:
            raise InputError(f"there is no setting {key!r}. {suggest(name, declared)}")
        if value is not None:
            with blame(spell(key)):
                values[name] = declared[name].value_of(value, folder)
    return values


@dataclass(frozen=True)
class Options:
    """A set of options. A value of None means the default, or an estimate from the scan."""

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Every option by name."""
        return options_of(cls)

    @classmethod
    def parse(cls, given: Mapping[str, Any], folder: Path = Path()) -> Self:
        """From Python's keywords, or from a table of a TOML file in `folder`."""
        return cls.of(read_options(cls.declared(), given, folder))

    @classmethod
    def from_command_line(cls, given: Mapping[str, Any]) -> Self:
        """From the text of each flag."""
        return cls.of(read_options(cls.declared(), given, spell=flag))

    @classmethod
    def among(cls, other: "Options") -> Self:
        """Those of another set of options that this class has too."""
        declared = cls.declared()
        return cls.of({name: value for name, value in other.values().items() if name in declared})

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From values that have been read already."""
        return cls(**values)

    def values(self) -> dict[str, Any]:
        """Every option's value: the inverse of `of`."""
        return {name: getattr(self, name) for name in options_of(type(self))}


def convert(given: Any, kind: Any, folder: Path = Path()) -> Any:
    """The value as this type, or an InputError that says what the type allows."""
    import msgspec

    try:
        plain = _plain(given, kind, folder)
        return msgspec.convert(plain, kind, dec_hook=lambda kind, value: kind(value))
    except (msgspec.ValidationError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{given!r:.80} is not allowed. Give {_allowed(kind)}.") from error


def within(low: float, high: float) -> Any:
    """The limits of a number, for use as `Annotated[float, within(0, 1)]`."""
    import msgspec

    return msgspec.Meta(ge=low, le=high)


def file_in(folder: Path, given: Any) -> Path:
    """A path that counts from the folder if there is such a file, and else from the current one.

    It is absolute if the folder is.
    """
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"give the path of a file, not {given!r:.80}.")
    path = folder / given if os.path.exists(folder / given) else Path(given)  # noqa: PTH110
    return path.absolute() if folder.is_absolute() else path


def intervals(given: Any, folder: Path = Path()) -> tuple[tuple[float, float], ...]:
    """Read one START:END, several joined by commas, a pair of numbers, or a list of those."""
    if isinstance(given, str):
        given = given.split(",")
    elif isinstance(given, np.ndarray):
        given = np.ma.filled(given.astype(float), np.nan).tolist()
    if not isinstance(given, list | tuple) or all(isinstance(one, Real) for one in given):
        given = [given]
    parts = [part for one in given for part in (one.split(",") if isinstance(one, str) else [one])]
    return tuple(convert(part, tuple[float, float]) for part in parts)


def paths_in(value: object) -> Iterator[Path]:
    """The paths anywhere inside a typed value. Text is never taken for one."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, list | tuple):
        for one in value:
            yield from paths_in(one)
    elif is_dataclass(value):
        yield from paths_in([getattr(value, one.name) for one in fields(value)])


def spell_value(value: Any) -> str:
    """A value as the command line would give it."""
    if isinstance(value, list | tuple):
        is_long = len(value) > 3 and isinstance(value[0], float)
        if is_long and np.allclose(value, np.linspace(value[0], value[-1], len(value))):
            return f"{value[0]:g}:{value[-1]:g}:{len(value)}"
        return ",".join(map(spell_value, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _plain(given: Any, kind: Any, folder: Path) -> Any:
    """The value in the plain types that msgspec checks. Raises ValueError if it cannot be."""
    if isinstance(given, np.ndarray | np.generic):
        given = given.tolist()
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _plain(given, arguments[0], folder)
    if origin in (Union, UnionType):
        for member in (one for one in arguments if one is not NoneType):
            with suppress(ValueError, TypeError):
                return _plain(given, member, folder)
        raise ValueError(given)
    if origin is Literal:
        return arguments[[one.lower() for one in arguments].index(str(given).lower())]
    if origin is list:
        return [_plain(one, arguments[0], folder) for one in _items(given)]
    if origin is tuple and arguments[-1] is Ellipsis:
        several = given if isinstance(given, list | tuple) else [given]
        return [_plain(one, arguments[0], folder) for one in several]
    if origin is tuple:
        start, end = given.split(":") if isinstance(given, str) else given
        if not _number(start) < _number(end):
            raise ValueError(given)
        return _number(start), _number(end)
    return _plain_scalar(given, kind, folder)


def _plain_scalar(given: Any, kind: Any, folder: Path) -> Any:
    if kind is float:
        return _number(given)
    if kind is int and (isinstance(given, str) or (isinstance(given, float) and given % 1 == 0)):
        return int(given)
    if kind is bool and isinstance(given, str):
        return {"true": True, "false": False}.get(given.lower(), given)
    if kind is str and isinstance(given, int):  # a label such as `participant-label = 1`
        return str(given)
    if kind is Path:
        return file_in(folder, given)
    return given


def _number(given: Any) -> float:
    if isinstance(given, bool) or not np.isfinite(value := float(given)):
        raise ValueError(given)
    return value


def _items(given: Any) -> list[Any]:
    """Those of a list, of text such as 1,2,4, or of a range FIRST:LAST:COUNT."""
    if not isinstance(given, str):
        return list(given) if isinstance(given, list | tuple | range) else [given]
    if given.count(":") != 2:
        return [part.strip() for part in given.split(",")]
    first, last, count = given.split(":")
    if not 1 <= int(count) <= _MOST_IN_RANGE:
        raise ValueError(given)
    return list(np.linspace(_number(first), _number(last), int(count)))


def _allowed(kind: Any) -> str:
    """What a type allows, in words."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        limits = arguments[1]
        return f"{_allowed(arguments[0])} from {limits.ge:g} to {limits.le:g}"
    if origin in (Union, UnionType):
        return ", or ".join(_allowed(one) for one in arguments if one is not NoneType)
    if origin is Literal:
        return f"one of {', '.join(arguments)}" if len(arguments) > 1 else str(arguments[0])
    if origin is list:
        return f"a list, in which each is {_allowed(arguments[0])}"
    if origin is tuple:
        is_interval = arguments[-1] is not Ellipsis
        return "START:END in minutes, such as 40:60" if is_interval else _allowed(arguments[0])
    words = {float: "a number", int: "a whole number", bool: "true or false", Path: "a path"}
    return words.get(kind, "text")
