"""Errors whose message is meant for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral


class GpukinError(Exception):
    """Something that the user can put right."""


class InputError(GpukinError, ValueError):
    """Data or a setting that cannot give a trustworthy result."""


class BackendError(GpukinError, RuntimeError):
    """A backend that cannot run here."""


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of a file or an option before the message of any InputError inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error


def checked_seed(seed: int) -> int:
    if not (isinstance(seed, Integral) and 0 <= seed < 2**63):
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choices closest to a mistyped name, or else the first few."""
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(name.lower(), known, n=4):
        return f"Did you mean {', '.join(known[key] for key in close)}?"
    return f"Choose from {', '.join(list(known.values())[:20])}{' ...' * (len(known) > 20)}."
