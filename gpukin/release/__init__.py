"""Detecting neurotransmitter release. Arrays in, arrays out."""

from gpukin.release.detect import Detector
from gpukin.release.ihypr import Denoiser
from gpukin.release.rsd import RSD

__all__ = ["RSD", "Denoiser", "Detector"]
