"""The models by command-line name, and what their parameters mean."""

from inspect import signature
from typing import Any

from gpukin.core.errors import InputError, suggest
from gpukin.models.logan import LoganRef
from gpukin.models.model import Model
from gpukin.models.mrtm import MRTM, MRTM2
from gpukin.models.srtm import SRTM, SRTM2
from gpukin.models.suvr import SUVR

MODELS: dict[str, type[Model]] = {
    "mrtm": MRTM,
    "mrtm2": MRTM2,
    "srtm": SRTM,
    "srtm2": SRTM2,
    "logan-ref": LoganRef,
    "suvr": SUVR,
}

PARAMETERS = {
    "AIC": ("Akaike's information criterion; lower is better", "unitless"),
    "BPND": ("Binding potential, relative to non-displaceable uptake", "unitless"),
    "DVR": ("Distribution volume ratio", "unitless"),
    "intercept": ("Intercept of the Logan plot", "min"),
    "k2": ("Efflux rate from tissue", "1/min"),
    "k2a": ("Apparent efflux rate", "1/min"),
    "k2prime": ("Efflux rate from the reference region", "1/min"),
    "R1": ("Delivery, relative to the reference region", "unitless"),
    "SBR": ("Specific binding ratio", "unitless"),
    "SUVR": ("Uptake, relative to the reference region", "unitless"),
}
"""The meaning and the unit of each result."""


def find_model(name: str) -> type[Model]:
    if name.lower() not in MODELS:
        raise InputError(f"there is no model {name!r}. {suggest(name, MODELS)}")
    return MODELS[name.lower()]


def construct(kind: type[Model], **offered: Any) -> Model:
    """The model, given those of the offered arguments that its constructor names."""
    needs = signature(kind).parameters
    return kind(**{name: value for name, value in offered.items() if name in needs})
