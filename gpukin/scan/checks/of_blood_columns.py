"""Checks on what a scan's blood files hold and state."""

from gpukin.scan.checks.check import ModelCheck, ScanCheck

COLUMN_CHECKS: list[ScanCheck | ModelCheck] = []
