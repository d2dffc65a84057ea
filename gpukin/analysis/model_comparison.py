"""Fit several models at several scan lengths to a test-retest study, and compare them."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from gpukin.analysis.fitting import Computation, Estimates, estimate
from gpukin.analysis.model_building import BuiltModel, Recipe, build_model
from gpukin.core.arrays import Array, spans
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.core.progress import Stage, quietly
from gpukin.core.status import Status
from gpukin.engine.task import spread, thread_count
from gpukin.models.arterial import UndeterminedReference
from gpukin.models.model import Model
from gpukin.retest.comparison import Comparison, rows_of
from gpukin.retest.pairing import ScanKey, pair_sessions
from gpukin.scan.checks import CheckFailed
from gpukin.scan.contents import Scan

OUTCOMES = ("VT", "BPF", "BPP", "BPND", "Ki")
_LAST_FRAMES = 8  # the frames that the DASB paper gives the models with a t*
_LENGTHS, _LENGTH_STEP = 6, 10  # and its scan lengths, in minutes apart
_NO_BINDING = 1e-4  # a binding potential under this is the reference region's own
_FAILED, _NOT_FITTED = "failed", "n/a"  # statuses: the model was refused; the scan lacks the cell
_MOST_NAMED = 3  # scans in one note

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
    statuses: Array
    """The label of each fit's status, in the shape of a Comparison."""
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
            fits = {"value": one.values, "mad": one.mad, "status": self.statuses}
            parts = {
                "fits": [
                    _identity(scan) | row
                    for i, scan in enumerate(self.scans)
                    for row in rows_of(cells, {name: own[i] for name, own in fits.items()})
                ],
                "metrics": rows_of(cells, one.metrics | {"stable": one.stable}),
                "summary": rows_of(
                    by_length, one.summary | ranks | {"flagged_share": one.flagged_share}
                ),
                "stability": rows_of({"model": self.models, "name": self.regions}, shortest),
            }
            for name, rows in parts.items():
                tables.setdefault(name, []).extend({"outcome": outcome} | row for row in rows)
        if self.agreement:
            tables["agreement"] = self.agreement
        return tables


@dataclass
class _OfScan:
    """What is known of one scan. Models and lengths go by their places."""

    frames: Frames
    loaded: tuple[Scan, Recipe] | None
    """A table is kept. An image is read again when it is fitted."""
    scan_notes: list[str]
    passed: set[int] = field(default_factory=set)
    """The models that have passed the checks on the whole scan."""
    stopped: set[int] = field(default_factory=set)
    """The models that a check has stopped."""
    values: dict[tuple[str, int, int, str], tuple[float, float]] = field(default_factory=dict)
    """Each estimate and its MAD, by outcome, model, length and region."""
    statuses: dict[tuple[int, int, str], str] = field(default_factory=dict)
    without_reference: set[tuple[int, int]] = field(default_factory=set)
    """The models and lengths that did not determine the reference's VT."""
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

    Every scan is read and checked before the first is fitted.

    Parameters
    ----------
    scans : mapping
        For each (participant, session), a function that gives its Scan and its Recipe.
    models : mapping of str to type
        The models, by the names that the tables are to use.
    lengths : sequence of float, optional
        In minutes. The whole scan is always one. By default five more follow, 10 minutes apart.
        A shorter scan is left out at the lengths that it does not reach.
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
    kinds = list(models.values())
    by_key: dict[ScanKey, _OfScan] = {}

    def check(span: slice) -> None:
        key = keys[span.start]
        by_key[key] = _examine(*scans[key](), kinds)

    steps, progress = list(spans(len(keys), 1)), stage("Checking", len(keys))
    spread(check, steps[:1], 1, progress)
    threads = thread_count() if by_key[keys[0]].loaded else 1  # an image's fits use every thread
    spread(check, steps[1:], threads, progress)
    results = [by_key[key] for key in keys]
    chosen = _lengths([one.frames for one in results], lengths)

    def work(span: slice) -> None:
        own = results[span.start]
        scan, recipe = own.loaded or scans[keys[span.start]]()
        _fit_all(scan, recipe, kinds, chosen, computation, own)

    spread(work, steps, threads, stage("Fitting", len(keys)))
    notes += _notes_on_reading(results) + _notes_of(keys, results)
    regions, statuses, outcomes = _gather(results, len(kinds), len(chosen))
    if not outcomes:
        raise InputError(f"no model gave any of {', '.join(OUTCOMES)}. {' '.join(notes[-3:])}")
    agreement = [
        _identity(key) | row
        for key, one in zip(keys, results, strict=True)
        for row in one.agreement
    ]
    notes += _notes_on_flagged(list(models), outcomes)
    return ComparisonFindings(
        keys,
        list(models),
        chosen,
        regions,
        outcomes,
        statuses,
        agreement,
        computation.replicates,
        notes,
    )


def _identity(scan: ScanKey) -> dict[str, Any]:
    return {"participant_id": scan[0], "session_id": scan[1]}


def _examine(scan: Scan, recipe: Recipe, kinds: list[type[Model]]) -> _OfScan:
    """Run each model's checks on the whole scan, and refuse a scan that is left with no model."""
    if not scan.regions:
        raise InputError(f"{scan.path}: models are compared on regions. Give its labels.")
    found = _OfScan(scan.frames, None if scan.voxels else (scan, recipe), scan.notes)
    faults = []
    for index, kind in enumerate(kinds):
        try:
            built, _ = _build(kind, scan, recipe, checks=True)
        except CheckFailed as fault:
            faults.append(fault)
            found.stopped.add(index)
            found.notes.append(_failure(kind, scan, fault))
        except InputError:
            continue  # it is tried and checked again at each length, where the cause is noted
        else:
            found.passed.add(index)
            found.notes += [note for note in built.notes if note not in found.scan_notes]
    if faults and not found.passed:
        raise faults[0]
    return found


def _failure(kind: type[Model], scan: Scan, error: InputError) -> str:
    return f"{kind.label} failed: {str(error).removeprefix(f'{scan.path}: ')}"


def _reaches(frames: Frames, length: float) -> bool:
    return bool(length <= frames.end[-1] + frames.duration[-1] / 2)


def _lengths(frames: list[Frames], given: Sequence[float] | None) -> list[float]:
    """In descending order, from the whole scan, against which stability is judged.

    `frames` has each subject's test and then their retest. The whole scan is the longest that
    half of the subjects, and at least two, have in both sessions.
    """
    pairs = zip(frames[::2], frames[1::2], strict=True)
    shorter = [min(pair, key=lambda one: one.end[-1]) for pair in pairs]
    shorter.sort(key=lambda one: -one.end[-1])
    usual = shorter[max((len(shorter) - 1) // 2, 1)]
    whole = float(round(usual.end[-1]))
    if not (_reaches(usual, whole) and whole >= usual.mid[-1]):  # its last frame is short
        whole = float(usual.end[-1])
    steps = [whole - _LENGTH_STEP * i for i in range(_LENGTHS)]
    lengths = sorted(set(given or [one for one in steps if one > whole / 3]), reverse=True)
    if not _reaches(shorter[1], lengths[0]):
        raise InputError(
            f"no two subjects have scans of {lengths[0]:g} min: the limit is "
            f"{shorter[1].end[-1]:.4g} min. Give shorter lengths."
        )
    if lengths[-1] < (first := max(one.mid[0] for one in frames)):
        raise InputError(
            f"a scan has no frame before {first:.4g} min, so it cannot be cut to "
            f"{lengths[-1]:g} min. Give longer lengths."
        )
    return lengths if lengths[0] >= usual.mid[-1] else [whole, *lengths]


def _fit_all(
    full: Scan,
    recipe: Recipe,
    kinds: list[type[Model]],
    lengths: list[float],
    computation: Computation,
    results: _OfScan,
) -> None:
    """Add the fits of one scan to its `results`."""
    assert full.regions
    names = full.regions.names
    scans = {
        index: full.cropped((-np.inf, length))
        for index, length in enumerate(lengths)
        if _reaches(full.frames, length)
    }
    if len(scans) < len(lengths):
        results.notes.append(
            f"A scan of {full.frames.end[-1]:.4g} min is left out of the longer lengths, and of "
            "the time stability."
        )
    for model_index, kind in enumerate(kinds):
        for length_index, scan in scans.items():
            cell = model_index, length_index
            results.statuses |= {(*cell, name): _FAILED for name in names}
            if not (built := _build_cell(kind, scan, recipe, cell, results)):
                continue
            if "delay" in built.settings:  # a shortened scan keeps its early frames, and its delay
                recipe = replace(recipe, delay=built.settings["delay"].value)
            found = _estimate(built.model, scan, computation, results.notes)
            for name, status in zip(names, found.fit.status, strict=True):
                results.statuses[*cell, name] = Status(status).label
            for (outcome, name), pair in _outcomes(found, scan).items():
                results.values[outcome, *cell, name] = pair
            if scan.voxels and length_index == 0:
                results.agreement += _agreement(built.model, scan, found, computation.backend)


def _build_cell(
    kind: type[Model], scan: Scan, recipe: Recipe, cell: tuple[int, int], results: _OfScan
) -> BuiltModel | None:
    """One model at one length; or None, with the cause among the notes."""
    if cell[0] in results.stopped:
        return None
    checks = cell[0] not in results.passed
    try:
        built, lacks_reference = _build(kind, scan, recipe, checks)
    except InputError as error:
        results.notes.append(_failure(kind, scan, error))
        return None
    results.notes += [note for note in built.notes if checks and note not in scan.notes]
    if lacks_reference:
        results.without_reference.add(cell)
        results.notes.append(
            f"{kind.label} did not determine the reference's VT at some length, so gives no BP "
            "there."
        )
    return built


def _build(kind: type[Model], scan: Scan, recipe: Recipe, checks: bool) -> tuple[BuiltModel, bool]:
    """The model, and whether it has to do without the scan's reference."""
    tstar = kind.settings().get("tstar")
    if not (tstar and tstar.required):
        recipe = replace(recipe, last_frames=None)
    elif recipe.last_frames is None and "tstar" not in recipe.settings:
        recipe = replace(recipe, last_frames=_LAST_FRAMES)
    try:
        return build_model(kind, scan, recipe, checks=checks), False
    except UndeterminedReference:
        return build_model(kind, replace(scan, reference=None), recipe, checks=checks), True


def _estimate(model: Model, scan: Scan, computation: Computation, notes: list[str]) -> Estimates:
    assert scan.regions
    try:
        return estimate(model, scan.regions.curves, computation, quietly)
    except InputError as error:
        notes.append(f"Identifiability is blank: {error}")
        return Estimates(model.fit(scan.regions.curves, computation.backend))


def _outcomes(found: Estimates, scan: Scan) -> dict[tuple[str, str], tuple[float, float]]:
    """Each estimate and its MAD, by outcome and region. The reference has no binding potential."""
    assert scan.regions
    names, curves = scan.regions.names, scan.regions.curves
    is_reference = [scan.reference and np.array_equal(one, scan.reference.values) for one in curves]
    values = {}
    for outcome in (one for one in OUTCOMES if one in found.fit):
        mad = found.spreads.get((outcome, "mad"), np.full(len(names), np.nan))
        for i, value in enumerate(found.fit[outcome]):
            has_no_binding = is_reference[i] or (
                abs(value) < _NO_BINDING and found.fit.status[i] == Status.OK
            )
            if not (outcome.startswith("BP") and has_no_binding):
                values[outcome, names[i]] = value, mad[i]
    return values


def _agreement(model: Model, scan: Scan, found: Estimates, backend: str) -> list[dict[str, Any]]:
    assert scan.voxels
    assert scan.voxels.labels
    outcome, labels = next(iter(found.fit)), scan.voxels.labels.values[scan.voxels.mask]
    fit = model.fit(scan.voxels.curves[labels > 0], backend)
    values = np.where(fit.status == Status.OK, fit[outcome], np.nan)
    labels = labels[labels > 0]
    rows = []
    for i, (label, name) in enumerate(scan.voxels.labels.names.items()):
        own = values[(labels == label) & np.isfinite(values)]
        if own.size and found.fit.status[i] == Status.OK:
            row = {"model": model.label, "name": name, "outcome": outcome}
            voxels = {"voxel_mean": own.mean(dtype=float), "voxel_median": np.median(own)}
            rows.append(row | {"regional": found.fit[outcome][i]} | voxels)
    return rows


def _notes_on_reading(results: list[_OfScan]) -> list[str]:
    """The scans' own notes. One stands for all those that differ only in their numbers."""
    alike = defaultdict(list)
    for one in results:
        for note in one.scan_notes:
            alike[re.sub(r"[\d.]+|\S+\.tsv", "", note)].append(note)
    return [
        f"{notes[0]} ({'' if len(set(notes)) == 1 else 'this or the like in '}{len(notes)} of "
        f"{len(results)} scans)"
        for notes in alike.values()
    ]


def _notes_of(keys: list[ScanKey], results: list[_OfScan]) -> list[str]:
    """Each note once, with the scans that it is about."""
    about = defaultdict(list)
    for key, one in zip(keys, results, strict=True):
        for note in dict.fromkeys(one.notes):
            about[note].append(" ".join(key))
    notes = []
    for note, scans in about.items():
        named = f": {', '.join(scans)}" if len(scans) <= _MOST_NAMED else ""
        notes.append(f"{note} ({len(scans)} of {len(keys)} scans{named})")
    return notes


def _notes_on_flagged(models: list[str], outcomes: dict[str, Comparison]) -> list[str]:
    if not any(one.failed.any() for one in outcomes.values()):
        return []
    shares = np.fmax.reduce([one.flagged_share[:, 0] for one in outcomes.values()])
    listed = [
        f"{name} {share:.1%}" for name, share in zip(models, shares, strict=True) if share > 0
    ]
    return [
        "Flagged and failed fits are left out, and count against their model's rank. At the full "
        f"length they are: {', '.join(listed) or 'none'}. See column flagged_share."
    ]


def _gather(
    results: list[_OfScan], models: int, lengths: int
) -> tuple[list[str], Array, dict[str, Comparison]]:
    """The regions, the status of every fit, and the comparison by each outcome."""
    names = dict.fromkeys(name for one in results for *_, name in one.values)
    regions = {name: index for index, name in enumerate(names)}
    shape = len(results), models, lengths, len(regions)
    statuses = np.full(shape, _NOT_FITTED, object)
    without_reference = np.zeros(shape, bool)
    arrays: dict[str, Array] = defaultdict(lambda: np.full((2, *shape), np.nan))
    given: dict[str, Array] = defaultdict(lambda: np.zeros(shape, bool))
    for scan, one in enumerate(results):
        for (model, length, name), status in one.statuses.items():
            if name in regions:
                statuses[scan, model, length, regions[name]] = status
        for model, length in one.without_reference:
            without_reference[scan, model, length] = True
        for (outcome, model, length, name), pair in one.values.items():
            arrays[outcome][:, scan, model, length, regions[name]] = pair
            given[outcome][scan, model, length, regions[name]] = True

    pairs = np.arange(len(results)).reshape(-1, 2).T
    comparisons = {}
    for outcome in (name for name in OUTCOMES if name in arrays):
        values, mad = arrays[outcome]
        lost = without_reference & outcome.startswith("BP")
        failed = _failed(values, given[outcome], statuses, lost)
        comparisons[outcome] = Comparison(values, mad, pairs, failed)
    return list(regions), statuses.astype(str), comparisons


def _failed(values: Array, given: Array, statuses: Array, lost: Array) -> Array:
    """The fits of one outcome that count against their model.

    `given` marks the fits that have this outcome, and `lost` those that should have had it.
    """
    is_ok = (statuses == Status.OK.label) & ~lost
    failed = (~is_ok & (statuses != _NOT_FITTED)) | (given & ~np.isfinite(values))
    never_built = np.isin(statuses, (_FAILED, _NOT_FITTED)).all(axis=(0, 2, 3), keepdims=True)
    is_of_model = (given | lost).any(axis=(0, 2, 3), keepdims=True) | never_built
    # A region that has no value anywhere is empty or is the reference, which is no model's fault.
    is_of_region = np.isfinite(values).any(axis=(0, 1, 2))
    return np.asarray(failed & is_of_model & is_of_region)
