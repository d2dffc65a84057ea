"""GPU-accelerated voxelwise kinetic modelling for dynamic PET."""

from typing import TYPE_CHECKING

from gpukin.blood.delay import estimate_delay
from gpukin.blood.frame_means import input_from_frames
from gpukin.core.bootstrap import Bootstrap, Spread
from gpukin.core.errors import BackendError, GpukinError, InputError
from gpukin.core.estimates import Fit
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.core.lazy import on_first_use
from gpukin.core.status import Status
from gpukin.core.version import __version__
from gpukin.models.best_model import ModelChoice
from gpukin.models.compartments import OneTissue, TwoTissue
from gpukin.models.library_models import OneTissueLibrary, TwoTissueLibrary
from gpukin.models.logan import LEGA, MA1, Logan, LoganRef
from gpukin.models.mean_curves import counts_weights, high_binding_curve
from gpukin.models.mrtm import MRTM, MRTM2
from gpukin.models.ntpet import IMRTM, LpNtPET
from gpukin.models.patlak import Patlak, PatlakRef
from gpukin.models.pursuit import BasisPursuit
from gpukin.models.scan_settings import estimate_k2prime, estimate_tstar
from gpukin.models.srtm import SRTM, SRTM2
from gpukin.models.suv import SUV
from gpukin.models.suvr import SUVR
from gpukin.retest.metrics import retest_metrics

if TYPE_CHECKING:
    from gpukin.api.comparison_result import ComparisonResult, compare_models
    from gpukin.api.fit_result import FitResult, fit_scan
    from gpukin.api.group_result import GroupResult, group_statistics
    from gpukin.api.occupancy_result import OccupancyResult, estimate_occupancy
    from gpukin.api.release_result import ReleaseResult, detect_release
    from gpukin.api.retest_result import RetestResult, retest_reliability
    from gpukin.denoising.adaptive import Denoised, denoise_adaptive
    from gpukin.occupancy.lassen import Lassen, lassen_plot
    from gpukin.scan import Scan, load_scan

# A user who only fits plain arrays should not have to wait for these, or for nibabel.
__getattr__ = on_first_use(
    __name__,
    {
        "api.comparison_result": ("ComparisonResult", "compare_models"),
        "api.fit_result": ("FitResult", "fit_scan"),
        "api.group_result": ("GroupResult", "group_statistics"),
        "api.occupancy_result": ("OccupancyResult", "estimate_occupancy"),
        "api.release_result": ("ReleaseResult", "detect_release"),
        "api.retest_result": ("RetestResult", "retest_reliability"),
        "denoising.adaptive": ("Denoised", "denoise_adaptive"),
        "occupancy.lassen": ("Lassen", "lassen_plot"),
        "scan": ("Scan", "load_scan"),
    },
)

__all__ = [
    "IMRTM",
    "LEGA",
    "MA1",
    "MRTM",
    "MRTM2",
    "SRTM",
    "SRTM2",
    "SUV",
    "SUVR",
    "BackendError",
    "BasisPursuit",
    "Bootstrap",
    "ComparisonResult",
    "Denoised",
    "Fit",
    "FitResult",
    "Frames",
    "GpukinError",
    "GroupResult",
    "InputError",
    "InputFunction",
    "Lassen",
    "Logan",
    "LoganRef",
    "LpNtPET",
    "ModelChoice",
    "OccupancyResult",
    "OneTissue",
    "OneTissueLibrary",
    "Patlak",
    "PatlakRef",
    "ReleaseResult",
    "RetestResult",
    "Scan",
    "Spread",
    "Status",
    "TwoTissue",
    "TwoTissueLibrary",
    "__version__",
    "compare_models",
    "counts_weights",
    "denoise_adaptive",
    "detect_release",
    "estimate_delay",
    "estimate_k2prime",
    "estimate_occupancy",
    "estimate_tstar",
    "fit_scan",
    "group_statistics",
    "high_binding_curve",
    "input_from_frames",
    "lassen_plot",
    "load_scan",
    "retest_metrics",
    "retest_reliability",
]


def __dir__() -> list[str]:
    return __all__
