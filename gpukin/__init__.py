"""GPU-accelerated voxelwise kinetic modelling for dynamic PET."""

from gpukin.core.errors import BackendError, GpukinError, InputError
from gpukin.core.fit import Fit
from gpukin.core.frames import Frames
from gpukin.core.status import Status
from gpukin.core.version import __version__
from gpukin.models.estimate import (
    counts_weights,
    estimate_k2prime,
    estimate_tstar,
    high_binding_curve,
)
from gpukin.models.logan import LoganRef
from gpukin.models.mrtm import MRTM, MRTM2
from gpukin.models.srtm import SRTM, SRTM2
from gpukin.models.suvr import SUVR

__all__ = [
    "MRTM",
    "MRTM2",
    "SRTM",
    "SRTM2",
    "SUVR",
    "BackendError",
    "Fit",
    "Frames",
    "GpukinError",
    "InputError",
    "LoganRef",
    "Status",
    "__version__",
    "counts_weights",
    "estimate_k2prime",
    "estimate_tstar",
    "high_binding_curve",
]
