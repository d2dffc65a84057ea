"""Diagnosis by spatial covariance patterns. Using any of these names loads scikit-learn."""

from typing import TYPE_CHECKING

from gpukin.core.lazy import on_first_use

if TYPE_CHECKING:
    from gpukin.ssm.ensemble import SSMPCA, SSMEnsemble
    from gpukin.ssm.preprocessing import Preparation
    from gpukin.ssm.trained import Trained

__all__ = ["SSMPCA", "Preparation", "SSMEnsemble", "Trained"]
__getattr__ = on_first_use(
    __name__,
    {
        "ensemble": ("SSMPCA", "SSMEnsemble"),
        "preprocessing": ("Preparation",),
        "trained": ("Trained",),
    },
)
