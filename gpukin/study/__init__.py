"""Whole studies on disk: finding their files by BIDS names, resuming, and sharing work."""

from typing import TYPE_CHECKING

from gpukin.core.lazy import on_first_use

if TYPE_CHECKING:
    from gpukin.study.comparing import compare_study

__all__ = ["compare_study"]
__getattr__ = on_first_use(__name__, {"comparing": ("compare_study",)})
