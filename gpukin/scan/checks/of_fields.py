"""Checks that a sidecar's fields agree with each other."""

from gpukin.scan.checks.check import ModelCheck, ScanCheck

FIELD_CHECKS: list[ScanCheck | ModelCheck] = []
