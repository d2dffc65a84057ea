"""The look of every figure."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style

WIDTH = 11.6
"""Of the page, in inches."""
MEASURED, FITTED, UNUSED = "#1c2430", "#d1495b", "#9aa3ad"


@contextmanager
def styled() -> Iterator[None]:
    """Independent of the user's matplotlibrc, and with names drawn as they are spelt."""
    own = {
        "font.size": 8.5,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,
    }
    with matplotlib.style.context(["default", own]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # tables still show the name
        yield
