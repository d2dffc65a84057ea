"""Checks that a scan's blood curve is complete, and is that of its tissue."""

from gpukin.scan.checks.check import ModelCheck, ScanCheck

BLOOD_CHECKS: list[ScanCheck | ModelCheck] = []
