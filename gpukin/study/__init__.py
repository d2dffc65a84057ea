"""Whole studies on disk: finding their files by BIDS names, resuming, and sharing work."""

from gpukin.study.comparing import compare_study

__all__ = ["compare_study"]
