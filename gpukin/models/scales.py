"""The size against which each result's error is judged."""

from collections.abc import Iterable, Mapping

LEAST_KI = 0.002
"""In mL/cm^3/min, about the FDG influx of resting muscle. A Ki nearer to 0 is judged against this,
since no curve can place a rate of 0 within a factor of two."""

DELAY_SCALE = 10
"""In seconds, about the width of a bolus. A delay is judged against this, as 0 is a sound one."""

_POSITIVE = ("VT", "DVR", "SUV", "SUVR", "K1", "R1", "k2", "k2a", "k2prime", "k3", "k4", "VB")
_BY_NAME = {name: name for name in _POSITIVE} | {
    "BPND": "1 + BPND",
    "SBR": "1 + SBR",
    "delay": str(DELAY_SCALE),
    "Ki": f"maximum(abs(Ki), {LEAST_KI})",
}


def scales_of(names: Iterable[str], given: Mapping[str, str]) -> dict[str, str]:
    """The formula of each result's scale. Unless its name has a rule, that is its magnitude."""
    rules = {**_BY_NAME, **given}
    return {name: rules.get(name, f"abs({name})") for name in names}
