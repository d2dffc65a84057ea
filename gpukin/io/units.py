"""Units of activity and of time, as people write them."""

import re

from gpukin.core.errors import InputError

_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "m": 1e-3, "u": 1e-6, "n": 1e-9}
_ACTIVITY = re.compile(r"([kmun]?)(bq|ci)(?:(/l)|/?(?:ml|cc|ccm|cm3|cm\^3|cm³)|\*?ml\^?-1)?")
# SUV, SUVbw, g/mL, and DICOM's GML and {SUVbw}g/ml, once only their letters and digits are left.
_SUV = re.compile(
    r"(?:suv|standardi[sz]eduptakevalues?)?(bw|bodyweight|lbm|ibw|bsa)?"
    r"(?:suv|g(?:per)?(?:ml|cc|ccm|cm3|cm³)1?|cm2ml)?(?:suv)?(?:bw)?"
)
_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}


def in_becquerels(unit: str) -> float | None:
    """How many Bq/mL one of this unit is, if it is an activity concentration."""
    text = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]", "u", unit.lower().replace(" ", ""))
    if not (found := _ACTIVITY.fullmatch(text)):
        return None
    prefix, base, per_litre = found.groups()
    millilitres = 1000 if per_litre else 1
    if base == "bq":  # nobody measures PET in millibecquerels
        return _PREFIXES[prefix.replace("m", "M")] / millilitres
    return _PREFIXES[prefix] * 3.7e10 / millilitres


def is_suv(unit: str | None) -> bool:
    """Whether this is a standardized uptake value: activity per injected dose and body size."""
    return suv_basis(unit) is not None


def is_activity(unit: str | None) -> bool:
    """Whether this is a unit in which a curve can be given: a concentration, or SUV."""
    return is_suv(unit) or bool(in_becquerels(unit or ""))


def suv_basis(unit: str | None) -> str | None:
    """The measure of body size, if this is an SUV. Body weight is meant unless another is named."""
    text = re.sub(r"[\W_]", "", (unit or "").lower())
    if not (text and (found := _SUV.fullmatch(text))):
        return None
    return found[1] if found[1] in ("lbm", "ibw", "bsa") else "bw"


def conversion(unit: str | None, to: str | None) -> float:
    """The factor from one unit of activity to another. Unknown ones are taken to be the same."""
    if not unit or not to or unit.lower() == to.lower():
        return 1
    if is_suv(unit) and suv_basis(unit) == suv_basis(to):
        return 1
    source, target = in_becquerels(unit), in_becquerels(to)
    if source is None or target is None:
        raise InputError(
            f"its unit {unit!r} cannot be converted to the scan's {to!r}. Give both as "
            "concentrations, such as Bq/mL, kBq/cc or nCi/cc."
        )
    return source / target


def in_seconds(unit: str | None) -> float:
    """How many seconds one of this unit is. With no unit, times are seconds."""
    name = (unit or "s").strip().lower()
    if (seconds := _SECONDS.get(name) or _SECONDS.get(name.removesuffix("s"))) is None:
        raise InputError(f"the time unit {unit!r} is not known. Use s or min.")
    return seconds
