"""GPU-accelerated voxelwise kinetic modelling for dynamic PET."""

from gpukin.blood.delay import estimate_delay
from gpukin.core.bootstrap import Bootstrap, Spread
from gpukin.core.errors import BackendError, GpukinError, InputError
from gpukin.core.estimates import Fit
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.core.status import Status
from gpukin.core.version import __version__
from gpukin.models.compartments import OneTissue, OneTissueLibrary, TwoTissue, TwoTissueLibrary
from gpukin.models.graphical import LEGA, MA1, Logan, Patlak
from gpukin.models.logan import LoganRef
from gpukin.models.mrtm import MRTM, MRTM2
from gpukin.models.ntpet import IMRTM, LpNtPET
from gpukin.models.pursuit import BasisPursuit
from gpukin.models.scan_settings import (
    counts_weights,
    estimate_k2prime,
    estimate_tstar,
    high_binding_curve,
)
from gpukin.models.srtm import SRTM, SRTM2
from gpukin.models.suvr import SUVR
from gpukin.retest.metrics import retest_metrics

__all__ = [
    "IMRTM",
    "LEGA",
    "MA1",
    "MRTM",
    "MRTM2",
    "SRTM",
    "SRTM2",
    "SUVR",
    "BackendError",
    "BasisPursuit",
    "Bootstrap",
    "Fit",
    "Frames",
    "GpukinError",
    "InputError",
    "InputFunction",
    "Logan",
    "LoganRef",
    "LpNtPET",
    "OneTissue",
    "OneTissueLibrary",
    "Patlak",
    "Spread",
    "Status",
    "TwoTissue",
    "TwoTissueLibrary",
    "__version__",
    "counts_weights",
    "estimate_delay",
    "estimate_k2prime",
    "estimate_tstar",
    "high_binding_curve",
    "retest_metrics",
]
