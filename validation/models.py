"""Each model of the registry, and its variants, with the true settings of `truth`."""

from gpukin import ModelChoice
from gpukin.models.registry import MODELS, construct
from validation import truth

VARIANTS = {
    "1tc vb": {"vb": "fit"},
    "2tc vb": {"vb": "fit"},
    "2tc irreversible": {"irreversible": True},
    "2tc irreversible vb": {"irreversible": True, "vb": "fit"},
    "2tc vb delay": {"vb": "fit", "delay": "each"},
    "2tc vb k4": {"vb": "fit", "k4": 0.045},
    "logan weighted": {"weighted": True},
    "patlak weighted": {"weighted": True},
    "mrtm2 late": {"tstar": 10},
}
SINGLE = [name for name, kind in MODELS.items() if kind is not ModelChoice]
"""The models that are one kernel."""
NAMES = [*SINGLE, *VARIANTS]


def is_arterial(name):
    return MODELS[name.split()[0]].needs_blood


def model(name, frames=truth.FRAMES, scale=1.0, **changes):
    offered = {
        "frames": frames,
        "reference": None if is_arterial(name) else scale * truth.reference(frames),
        "blood": truth.blood(scale),
        "k2prime": truth.K2PRIME,
        "tstar": None if name.startswith("mrtm") else 25,
        "task": (36, 46),
        "window": (30, 120),
        "body_weight": 70,
        "injected_dose": 350,
        "becquerels": 1000 / scale,
    }
    return construct(MODELS[name.split()[0]], **offered | VARIANTS.get(name, {}) | changes)
