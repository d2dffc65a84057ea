"""One scan in memory: its voxels and regions, its runs, and the blood beside it."""

from gpukin.scan.contents import Scan
from gpukin.scan.head import head_mask
from gpukin.scan.loading import load_scan
from gpukin.scan.regions import regional_means
from gpukin.scan.runs import join_runs

__all__ = ["Scan", "head_mask", "join_runs", "load_scan", "regional_means"]
