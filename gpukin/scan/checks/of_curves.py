"""Checks that a scan's curves agree with their timing and with each other."""

from gpukin.scan.checks.check import ModelCheck, ScanCheck

CURVE_CHECKS: list[ScanCheck | ModelCheck] = []
