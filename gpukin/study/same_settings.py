"""Record what the user chose for each scan, and require that a group's results agree in it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from gpukin.api.fit_result import FitResult
from gpukin.core.errors import InputError
from gpukin.core.options import flag, paths_in, spell_value
from gpukin.io.earlier import file_mark
from gpukin.io.names import labels_of
from gpukin.io.sidecar import read_json
from gpukin.study.layout import OF_ACQUISITION

ESTIMATED = ("tstar", "k2prime")
"""The settings that each scan can estimate, and that a study may rather have one value of."""
_NOT_COMPARED = (
    *("backend", "report", "seed"),  # they do not change what is estimated
    *("accept", "blood", "blood_decay", "blood_units", "events", "free_fraction"),
    *(
        "sidecar",
        "volumes",
        "body_weight",
        "injected_dose",
    ),  # these and the row above state facts about one scan
)
_IN_EVERY_SIDECAR = (
    *("weights", "reference", "window", "tstar", "k2prime", "vb", "delay", "dispersion"),
    *("bootstrap", "denoise", "smooth"),
)
"""The settings that can be compared for a result whose log has no record of its options."""
_BLOOD_FITS = {
    "parent fraction fit": "parent_fit",
    "plasma to whole blood fit": "ratio_fit",
    "input fit": "input_fit",
}
"""The options behind these settings of a sidecar."""
_OF_THE_SCAN = ("estimated", "fitted", "not fitted")  # how the origin of an estimate begins
_MOST_NAMED = 3  # scans for each value in a message


def chosen_settings(result: FitResult, asked: Mapping[str, Any]) -> dict[str, Any]:
    """The options that bore on a result, as they were `asked` of the study, and the defaults."""
    declared = result.options.declared()
    defaults = {
        name: setting.plain
        for name, setting in result.findings.settings.items()
        if name in declared and setting.origin.startswith("default")
    }
    chosen = defaults | {name: asked[name] for name in result.options.record() if name in asked}
    values = result.options.values()
    return {
        name: _with_contents(chosen[name], values.get(name))
        for name in sorted(chosen)
        if name not in _NOT_COMPARED
    }


def _with_contents(asked: Any, value: Any) -> Any:
    """A file that serves the whole study is the same setting only while its contents are."""
    shared = [path for path in paths_in(value) if path.is_file() and "sub" not in labels_of(path)]
    return f"{asked} (checksum {file_mark(shared[0])})" if shared else asked


def compare_settings(
    logs: Mapping[str, Any], out: Path, per_scan: Collection[str], analysis: str
) -> list[str]:
    """Refuse the results of one analysis, given by scan, if their settings differ.

    It gives a note on each difference that is allowed: in the options `per_scan`, and in the
    settings that each scan estimated for itself.
    """
    chosen = {
        scan: log["Options"] | {"derivatives": log["FoundIn"]}
        for scan, log in logs.items()
        if "Options" in log
    }
    differences = dict(_differences(chosen))
    if len(chosen) < len(logs):
        chosen = {scan: _from_sidecar(log, out) for scan, log in logs.items()}
        differences |= dict(_differences(chosen))
    if refused := [name for name in differences if name not in per_scan]:
        raise InputError(
            "these results were made with different settings. "
            f"{' '.join(differences[name] for name in refused)} Run the participant level again "
            "on all scans, which redoes only those that differ. If the difference is meant, give "
            f"--per-scan {','.join(refused)}."
        )
    notes = [f"{difference} ({analysis})" for difference in differences.values()]
    for name in ESTIMATED:
        values = {log["Summary"]["Figures"].get(name) for log in logs.values()} - {None}
        if len(values) > 1 and not any(name in own for own in chosen.values()):
            notes.append(
                f"Each scan estimated its own {name}, from {min(values):.3g} to {max(values):.3g} "
                f"({analysis}). For one value, run the participant level with --common {name}."
            )
    return notes


def _differences(chosen: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Each setting that differs between the scans, and a sentence that says how."""
    for name in sorted({name for own in chosen.values() for name in own}):
        scans_by_value = defaultdict(list)
        for scan, own in chosen.items():
            scans_by_value[_comparable(own.get(name))].append(scan)
        if len(scans_by_value) > 1:
            uses = [f"{value} for {_some(scans)}" for value, scans in scans_by_value.items()]
            yield name, f"{flag(name)} is {'; and '.join(uses)}."


def _comparable(value: Any) -> str:
    """A value as text. A file's name loses the entities that say whose file it is."""
    if value is None or value is False:
        return "not given"
    of_scan = tuple(f"{key}-" for key in OF_ACQUISITION)
    parts = spell_value(value).split("_")
    return "_".join(part for part in parts if not part.startswith(of_scan))


def _some(scans: list[str]) -> str:
    more = len(scans) - _MOST_NAMED
    return ", ".join(scans[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _from_sidecar(log: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """The settings that a result's own sidecar shows not to have been estimated from its scan."""
    sidecar = read_json(out / next(name for name in log["Files"] if name.endswith(".json")))
    chosen = {}
    for name, value in sidecar.get("Settings", {}).items():
        origin = sidecar["SettingOrigins"][name]
        if origin.startswith("the last"):
            chosen["last_frames"] = origin
        elif name in _IN_EVERY_SIDECAR and not origin.startswith(_OF_THE_SCAN):
            chosen[name] = value
        elif name in _BLOOD_FITS and origin == "given":
            chosen[_BLOOD_FITS[name]] = value
    return chosen
