"""Diagnosis by spatial covariance patterns. Importing this loads scikit-learn."""

from gpukin.ssm.ensemble import SSMPCA, SSMEnsemble
from gpukin.ssm.preprocessing import Preparation
from gpukin.ssm.trained import Trained

__all__ = ["SSMPCA", "Preparation", "SSMEnsemble", "Trained"]
