"""Fit several models at several scan lengths to a test-retest study, and compare them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError, blame
from gpukin.engine.backends import check_backend
from gpukin.engine.task import spread, thread_count
from gpukin.io.study import labels_of, open_study
from gpukin.io.subjects import pair_sessions
from gpukin.io.table import by_column, write_table
from gpukin.models.arterial import UndeterminedReference
from gpukin.models.model import Model
from gpukin.models.registry import arguments_of, find_model
from gpukin.retest.comparison import Comparison, rows_of
from gpukin.workflows.analysis import Estimates, estimate
from gpukin.workflows.building import applicable, build_model
from gpukin.workflows.loading import load_scan
from gpukin.workflows.options import FitOptions, Stage, listed, number, option, quietly, whole
from gpukin.workflows.output import output_to
from gpukin.workflows.scan import Scan
from gpukin.workflows.studies import StudyOptions, options_for

OUTCOMES = ("VT", "BPF", "BPP", "BPND", "Ki")
_PAPER = ("1tc", "2tc", "1tcni", "2tcni", "lega", "basis-pursuit")


@dataclass(frozen=True)
class CompareOptions(StudyOptions):
    models: list[str] | None = option("A,B", listed(str), f"Default: {','.join(_PAPER)}.")
    lengths: list[float] | None = option(
        "MIN,MIN", listed(number), "Default: the whole scan and five shorter, 10 min apart."
    )
    session: tuple[str, ...] = option("LABEL", str, "Give twice, if there are more than two.", ())
    bootstrap: int = option("N", whole, "Replicates for identifiability. Default: 100.", 100)


@dataclass
class _Results:
    """Of one scan. `values` has the estimate and its MAD by outcome, model, length and region."""

    values: dict[tuple[str, int, int, str], tuple[float, float]] = field(default_factory=dict)
    agreement: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compare_study(
    folder: Path, out: Path, options: CompareOptions, stage: Stage = quietly
) -> list[str]:
    names = list(dict.fromkeys(options.models or _PAPER))
    kinds, study = list(map(find_model, names)), open_study(folder, options.derivatives)
    check_backend(options.backend)
    scans = _by_session(study.scans(images=bool(options.labels)))
    with blame(folder):
        pairs, notes = pair_sessions(list(scans), options.session)
    keys = [key for pair in pairs for key in pair]
    blood = any("blood" in arguments_of(kind) for kind in kinds)
    own = [options_for(scans[key], study, options, blood) for key in keys]
    for kind in kinds:
        if arguments_of(kind).keys() & {"window", "task"}:
            raise InputError(
                f"{kind.label} gives none of {', '.join(OUTCOMES)}. Use `gpukin retest`."
            )
        applicable(kind, replace(own[0], bootstrap=0))

    with output_to(out, options) as output:
        first = load_scan(scans[keys[0]], own[0], quietly)
        whole_scan = float(round(first.frames.end[-1]))
        steps = [whole_scan - 10 * i for i in range(6) if 10 * i < whole_scan / 1.5]
        lengths = sorted(set(options.lengths or steps), reverse=True)
        if lengths[0] < first.frames.mid[-1]:  # stability is judged against the whole scan
            lengths.insert(0, whole_scan)
        results = [_Results() for _ in keys]

        def work(span: slice) -> None:
            scan = (
                load_scan(scans[keys[span.start]], own[span.start], quietly)
                if span.start
                else first
            )
            results[span.start] = _fit_all(scan, kinds, lengths, own[span.start])

        spread(
            work,
            spans(len(keys), 1),
            1 if options.labels else thread_count(),
            stage("Fitting", len(keys)),
        )
        counted = Counter(note for one in results for note in dict.fromkeys(one.notes))
        notes += [f"{note} ({count} of {len(keys)} scans)" for note, count in counted.items()]
        regions, outcomes = _gather(results, len(kinds), len(lengths))
        if not outcomes:
            raise InputError(f"no model gave any of {', '.join(OUTCOMES)}. {' '.join(notes[-3:])}")
        ids = [
            {"participant_id": participant, "session_id": session} for participant, session in keys
        ]
        agreement = [
            one | row for one, found in zip(ids, results, strict=True) for row in found.agreement
        ]
        tables = _tables(outcomes, ids, names, lengths, regions) | {"agreement": agreement}
        for name, rows in tables.items():
            if rows:
                write_table(output.stage / f"compare_{name}.tsv", by_column(rows))
        output.describe("compare", {"Models": names, "Lengths": lengths, "Notes": notes})
        lead = [
            f"{len(pairs)} subjects, {len(names)} models, {len(lengths)} scan lengths and "
            f"{options.bootstrap} replicates."
        ]

        def render() -> str:
            from gpukin.workflows.retest_report import comparison_report

            return comparison_report(
                outcomes, names, lengths, regions, by_column(agreement), lead, notes
            )

        output.report("compare", render)
    return [*notes, *lead, output.last_line]


def _by_session(paths: list[Path]) -> dict[tuple[str, str], Path]:
    scans: dict[tuple[str, str], Path] = {}
    for path in paths:
        labels = labels_of(path)
        key = (
            f"sub-{labels['sub']}",
            f"ses-{labels['ses']}" if "ses" in labels else f"run-{labels.get('run', 1)}",
        )
        if scans.setdefault(key, path) != path:
            raise InputError(
                f"{scans[key]} and {path} are duplicates: both are {' '.join(key)}. Keep one."
            )
    if not scans:
        raise InputError("found no tables of curves. To compare on images, give --labels.")
    return scans


def _fit_all(
    full: Scan, kinds: list[type[Model]], lengths: list[float], options: FitOptions
) -> _Results:
    assert full.regions
    results = _Results()
    if lengths[0] > full.frames.end[-1] + full.frames.duration[-1] / 2:
        raise InputError(
            f"{full.path}: it lasts {full.frames.end[-1]:.4g} min, not {lengths[0]:g}. Give "
            "shorter --lengths."
        )
    if options.tstar is None and options.last_frames is None:
        options = replace(options, last_frames=8)
    scans = [full.cropped((-np.inf, length)) for length in lengths]
    for m, kind in enumerate(kinds):
        own, _ = applicable(kind, replace(options, bootstrap=0))
        if "tstar" in (needs := arguments_of(kind)) and needs["tstar"].default is None:
            own = replace(own, last_frames=None)  # it needs no t*, so it gets no default
        for index, scan in enumerate(scans):
            assert scan.regions
            try:
                model, found = _fit_one(
                    kind, scan, replace(own, bootstrap=options.bootstrap), results.notes
                )
            except InputError as error:
                results.notes.append(
                    f"{kind.label} failed: {str(error).removeprefix(f'{scan.path}: ')}"
                )
                continue
            for outcome in (one for one in OUTCOMES if one in found.fit):
                mad = found.spreads.get((outcome, "mad"), np.nan * found.fit[outcome])
                for name, value, deviation in zip(
                    scan.regions.names, found.fit[outcome], mad, strict=True
                ):
                    if not (outcome.startswith("BP") and abs(value) < 1e-4):  # the reference itself
                        results.values[outcome, m, index, name] = value, deviation
            if scan.voxels and index == 0:
                results.agreement += _agreement(model, scan, found, options.backend)
    return results


def _fit_one(
    kind: type[Model], scan: Scan, options: FitOptions, notes: list[str]
) -> tuple[Model, Estimates]:
    assert scan.regions
    try:
        model, _ = build_model(kind, scan, options)
    except UndeterminedReference:
        notes.append(
            f"{kind.label} did not determine the reference's VT at some length, so gives no BP "
            "there."
        )
        model, _ = build_model(kind, scan, replace(options, reference=None))
    try:
        return model, estimate(model, scan.regions.curves, options, quietly)
    except InputError as error:
        notes.append(f"Identifiability is blank: {error}")
        return model, Estimates(model.fit(scan.regions.curves, options.backend))


def _agreement(model: Model, scan: Scan, found: Estimates, backend: str) -> list[dict[str, Any]]:
    assert scan.voxels
    assert scan.regions
    outcome, inside = next(iter(found.fit)), scan.voxels.region >= 0
    values, region = (
        model.fit(scan.voxels.curves[inside], backend)[outcome],
        scan.voxels.region[inside],
    )
    rows = []
    for i, name in enumerate(scan.regions.names):
        if (own := values[(region == i) & np.isfinite(values)]).size:
            row = {
                "model": model.label,
                "name": name,
                "outcome": outcome,
                "regional": found.fit[outcome][i],
            }
            rows.append(row | {"voxel_mean": own.mean(dtype=float), "voxel_median": np.median(own)})
    return rows


def _gather(
    results: list[_Results], models: int, lengths: int
) -> tuple[list[str], dict[str, Comparison]]:
    names = dict.fromkeys(name for one in results for *_, name in one.values)
    regions = {name: index for index, name in enumerate(names)}
    arrays: dict[str, Array] = {}
    for scan, one in enumerate(results):
        for (outcome, model, length, name), pair in one.values.items():
            if outcome not in arrays:
                arrays[outcome] = np.full((2, len(results), models, lengths, len(regions)), np.nan)
            arrays[outcome][:, scan, model, length, regions[name]] = pair
    pairs = np.arange(len(results)).reshape(-1, 2).T
    return list(regions), {
        k: Comparison(arrays[k][0], arrays[k][1], pairs) for k in OUTCOMES if k in arrays
    }


def _tables(
    outcomes: dict[str, Comparison],
    scans: list[dict[str, str]],
    models: list[str],
    lengths: list[float],
    regions: list[str],
) -> dict[str, list[dict[str, Any]]]:
    tables: dict[str, list[dict[str, Any]]] = {
        k: [] for k in ("fits", "metrics", "summary", "stability")
    }
    for outcome, one in outcomes.items():
        by_length: dict[str, list[Any]] = {"model": models, "length": lengths}
        cells, ranks = by_length | {"name": regions}, {f"rank_{k}": v for k, v in one.ranks.items()}
        shortest = {"shortest_stable": np.append(lengths, np.nan)[one.shortest_stable]}
        parts = {
            "fits": [
                scan | row
                for scan, values, mad in zip(scans, one.values, one.mad, strict=True)
                for row in rows_of(cells, {"value": values, "mad": mad})
            ],
            "metrics": rows_of(cells, one.metrics | {"stable": one.stable}),
            "summary": rows_of(by_length, one.summary | ranks),
            "stability": rows_of({"model": models, "name": regions}, shortest),
        }
        for name, rows in parts.items():
            tables[name] += [{"outcome": outcome} | row for row in rows]
    return tables
