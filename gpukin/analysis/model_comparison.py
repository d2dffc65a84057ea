"""Fit several models at several scan lengths to a test-retest study, and compare them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from gpukin.analysis.fitting import Computation, Estimates, estimate
from gpukin.analysis.model_building import BuiltModel, Recipe, build_model
from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError
from gpukin.core.progress import Stage, quietly
from gpukin.engine.task import spread, thread_count
from gpukin.models.arterial import UndeterminedReference
from gpukin.models.model import Model
from gpukin.retest.comparison import Comparison, rows_of
from gpukin.retest.pairing import ScanKey, pair_sessions
from gpukin.scan.contents import Scan

OUTCOMES = ("VT", "BPF", "BPP", "BPND", "Ki")
_LAST_FRAMES = 8  # the frames that the DASB paper gives the models with a t*
_LENGTHS, _LENGTH_STEP = 6, 10  # and its scan lengths, in minutes apart
_NO_BINDING = 1e-4  # a binding potential under this is the reference region's own

Loader: TypeAlias = Callable[[], tuple[Scan, Recipe]]
"""Reads one scan when its turn comes, so that a study's images need not all be in memory."""


@dataclass(frozen=True)
class ComparisonFindings:
    """Every estimate of a comparison. Each Comparison is (scans, models, lengths, regions)."""

    scans: list[ScanKey]
    models: list[str]
    lengths: list[float]
    regions: list[str]
    outcomes: dict[str, Comparison]
    agreement: list[dict[str, Any]]
    """For images, each region's own fit beside the mean of its voxels' fits."""
    replicates: int
    notes: list[str]

    def summary(self) -> str:
        return (
            f"{len(self.scans) // 2} subjects, {len(self.models)} models, {len(self.lengths)} "
            f"scan lengths and {self.replicates} replicates."
        )

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The rows of each table."""
        by_length: dict[str, list[Any]] = {"model": self.models, "length": self.lengths}
        cells = by_length | {"name": self.regions}
        tables: dict[str, list[dict[str, Any]]] = {}
        for outcome, one in self.outcomes.items():
            ranks = {f"rank_{name}": rank for name, rank in one.ranks.items()}
            shortest = {"shortest_stable": np.append(self.lengths, np.nan)[one.shortest_stable]}
            parts = {
                "fits": [
                    _identity(scan) | row
                    for scan, values, mad in zip(self.scans, one.values, one.mad, strict=True)
                    for row in rows_of(cells, {"value": values, "mad": mad})
                ],
                "metrics": rows_of(cells, one.metrics | {"stable": one.stable}),
                "summary": rows_of(by_length, one.summary | ranks),
                "stability": rows_of({"model": self.models, "name": self.regions}, shortest),
            }
            for name, rows in parts.items():
                tables.setdefault(name, []).extend({"outcome": outcome} | row for row in rows)
        if self.agreement:
            tables["agreement"] = self.agreement
        return tables


@dataclass
class _OfScan:
    """`values` has each estimate and its MAD by outcome, model, length and region."""

    values: dict[tuple[str, int, int, str], tuple[float, float]] = field(default_factory=dict)
    agreement: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compare_on_retest(
    scans: Mapping[ScanKey, Loader],
    models: Mapping[str, type[Model]],
    lengths: Sequence[float] | None,
    sessions: Sequence[str],
    computation: Computation,
    stage: Stage = quietly,
) -> ComparisonFindings:
    """Fit each model at each length to the regions of every test and retest.

    Parameters
    ----------
    scans : mapping
        For each (participant, session), a function that gives its Scan and its Recipe.
    models : mapping of str to type
        The models, by the names that the tables are to use.
    lengths : sequence of float, optional
        In minutes. The whole scan is always one. By default five more follow, 10 minutes apart.
    sessions : sequence of str
        As for `pair_sessions`.
    computation : Computation
        Its replicates give each estimate's identifiability.
    stage : callable
        Told of the progress.

    Returns
    -------
    ComparisonFindings
    """
    pairs, notes = pair_sessions(list(scans), sessions)
    keys = [key for pair in pairs for key in pair]
    first = scans[keys[0]]()
    lengths, kinds = _lengths(first[0], lengths), list(models.values())
    results = [_OfScan() for _ in keys]

    def work(span: slice) -> None:
        scan, recipe = scans[keys[span.start]]() if span.start else first
        results[span.start] = _fit_all(scan, recipe, kinds, lengths, computation)

    threads = 1 if first[0].voxels else thread_count()  # an image's own fits use every thread
    spread(work, spans(len(keys), 1), threads, stage("Fitting", len(keys)))
    counted = Counter(note for one in results for note in dict.fromkeys(one.notes))
    notes += [f"{note} ({count} of {len(keys)} scans)" for note, count in counted.items()]
    regions, outcomes = _gather(results, len(kinds), len(lengths))
    if not outcomes:
        raise InputError(f"no model gave any of {', '.join(OUTCOMES)}. {' '.join(notes[-3:])}")
    agreement = [
        _identity(key) | row
        for key, one in zip(keys, results, strict=True)
        for row in one.agreement
    ]
    return ComparisonFindings(
        keys, list(models), lengths, regions, outcomes, agreement, computation.replicates, notes
    )


def _identity(scan: ScanKey) -> dict[str, Any]:
    return {"participant_id": scan[0], "session_id": scan[1]}


def _lengths(scan: Scan, given: Sequence[float] | None) -> list[float]:
    """In descending order, from the whole scan, against which stability is judged."""
    whole = float(round(scan.frames.end[-1]))
    steps = [whole - _LENGTH_STEP * i for i in range(_LENGTHS)]
    lengths = sorted(set(given or [one for one in steps if one > whole / 3]), reverse=True)
    return lengths if lengths[0] >= scan.frames.mid[-1] else [whole, *lengths]


def _fit_all(
    full: Scan,
    recipe: Recipe,
    kinds: list[type[Model]],
    lengths: list[float],
    computation: Computation,
) -> _OfScan:
    if not full.regions:
        raise InputError(f"{full.path}: models are compared on regions. Give its labels.")
    if lengths[0] > full.frames.end[-1] + full.frames.duration[-1] / 2:
        raise InputError(
            f"{full.path}: it lasts {full.frames.end[-1]:.4g} min, not {lengths[0]:g}. Give "
            "shorter lengths."
        )
    results, scans = _OfScan(), [full.cropped((-np.inf, length)) for length in lengths]
    for model_index, kind in enumerate(kinds):
        for length_index, scan in enumerate(scans):
            try:
                built = _build(kind, scan, recipe, results.notes)
            except InputError as error:
                cause = str(error).removeprefix(f"{scan.path}: ")
                results.notes.append(f"{kind.label} failed: {cause}")
                continue
            if "delay" in built.settings:  # a shortened scan keeps its early frames, and its delay
                recipe = replace(recipe, delay=built.settings["delay"].value)
            found = _estimate(built.model, scan, computation, results.notes)
            for (outcome, name), pair in _outcomes(found, full.regions.names).items():
                results.values[outcome, model_index, length_index, name] = pair
            if scan.voxels and length_index == 0:
                results.agreement += _agreement(built.model, scan, found, computation.backend)
    return results


def _build(kind: type[Model], scan: Scan, recipe: Recipe, notes: list[str]) -> BuiltModel:
    tstar = kind.settings().get("tstar")
    if not (tstar and tstar.required):
        recipe = replace(recipe, last_frames=None)
    elif recipe.last_frames is None and "tstar" not in recipe.settings:
        recipe = replace(recipe, last_frames=_LAST_FRAMES)
    try:
        return build_model(kind, scan, recipe)
    except UndeterminedReference:
        notes.append(
            f"{kind.label} did not determine the reference's VT at some length, so gives no BP "
            "there."
        )
        return build_model(kind, replace(scan, reference=None), recipe)


def _estimate(model: Model, scan: Scan, computation: Computation, notes: list[str]) -> Estimates:
    assert scan.regions
    try:
        return estimate(model, scan.regions.curves, computation, quietly)
    except InputError as error:
        notes.append(f"Identifiability is blank: {error}")
        return Estimates(model.fit(scan.regions.curves, computation.backend))


def _outcomes(found: Estimates, names: list[str]) -> dict[tuple[str, str], tuple[float, float]]:
    """Each estimate and its MAD, by outcome and region."""
    values = {}
    for outcome in (one for one in OUTCOMES if one in found.fit):
        mad = found.spreads.get((outcome, "mad"), np.full(len(names), np.nan))
        for name, value, deviation in zip(names, found.fit[outcome], mad, strict=True):
            if not (outcome.startswith("BP") and abs(value) < _NO_BINDING):
                values[outcome, name] = value, deviation
    return values


def _agreement(model: Model, scan: Scan, found: Estimates, backend: str) -> list[dict[str, Any]]:
    assert scan.voxels
    assert scan.voxels.labels
    outcome, labels = next(iter(found.fit)), scan.voxels.labels.values[scan.voxels.mask]
    values = model.fit(scan.voxels.curves[labels > 0], backend)[outcome]
    labels = labels[labels > 0]
    rows = []
    for i, (label, name) in enumerate(scan.voxels.labels.names.items()):
        own = values[(labels == label) & np.isfinite(values)]
        if own.size:
            row = {"model": model.label, "name": name, "outcome": outcome}
            voxels = {"voxel_mean": own.mean(dtype=float), "voxel_median": np.median(own)}
            rows.append(row | {"regional": found.fit[outcome][i]} | voxels)
    return rows


def _gather(
    results: list[_OfScan], models: int, lengths: int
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
    outcomes = [name for name in OUTCOMES if name in arrays]
    return list(regions), {
        name: Comparison(arrays[name][0], arrays[name][1], pairs) for name in outcomes
    }
