"""Errors whose message is meant for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral

_MOST_LISTED = 20  # choices in one message


class GpukinError(Exception):
    """The base class of the errors that a user can put right.

    The message says what is wrong and, where it can, what to do about it.
    """


class InputError(GpukinError, ValueError):
    """The data or a setting cannot give a trustworthy result.

    This is also a `ValueError`. A single bad curve among many does not raise it: that curve gets a
    `Status` instead.
    """


class BackendError(GpukinError, RuntimeError):
    """The requested backend cannot run on this machine.

    This is also a `RuntimeError`. A backend that is asked for by name never falls back to another.
    """


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of a file or an option before the message of any InputError inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error


def checked_seed(seed: int) -> int:
    """Return the seed as an int, or refuse one that is not a whole number below 2**63."""
    if not (isinstance(seed, Integral) and 0 <= seed < 2**63):
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def suggest(name: str, choices: Iterable[str]) -> str:
    """Offer, in a sentence, the choices closest to a mistyped name, or else the first few."""
    known = {choice.lower(): choice for choice in choices}
    close = get_close_matches(name.lower(), known, n=4)
    if close:
        return f"Did you mean {', '.join(known[key] for key in close)}?"
    listed = ", ".join(list(known.values())[:_MOST_LISTED])
    if len(known) > _MOST_LISTED:
        listed += " ..."
    return f"Choose from {listed}."
