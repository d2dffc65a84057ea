"""Fit one model to one scan: files in, files out."""

from collections.abc import Mapping
from pathlib import Path

from gpukin.engine.backends import check_backend
from gpukin.io.names import ResultNames
from gpukin.io.staging import staged, writing_to
from gpukin.models.registry import find_model
from gpukin.workflows.analysis import Analysis, analyse
from gpukin.workflows.building import applicable
from gpukin.workflows.loading import load_runs
from gpukin.workflows.options import FitOptions, Stage, quietly
from gpukin.workflows.results import protect_others, write_results


def fit_files(
    model: str, sources: list[Path], output: Path, options: FitOptions, stage: Stage = quietly
) -> list[str]:
    """Write a model's results for an image, a table of curves, or several runs of one injection.

    Gives lines for the user.
    """
    with staged(output) as hidden:
        analysis, report = fit_into(model, dict.fromkeys(sources, options), hidden, output, stage)
    return [
        *analysis.scan.notes,
        *(f"{name}: {setting}" for name, setting in analysis.settings.items()),
        *analysis.summary(),
        f"Report: {output / report}" if options.report else f"Results are in {output}",
    ]


def fit_into(
    model: str, runs: Mapping[Path, FitOptions], hidden: Path, output: Path, stage: Stage
) -> tuple[Analysis, str]:
    """Write into `hidden` what is meant for `output`. Gives the report's name too."""
    kind = find_model(model)
    usable = {path: applicable(kind, options) for path, options in runs.items()}
    options, notes = next(iter(usable.values()))
    check_backend(options.backend)
    scan = load_runs({path: own for path, (own, _) in usable.items()}, stage)
    scan.notes += notes
    analysis = analyse(kind, scan, options, stage)
    names = ResultNames.of(scan.path, analysis.model.label, joined=len(runs) > 1)
    report = f"{names.report(scan.voxels is not None)}.html"
    with writing_to(output):
        write_results(hidden, names, analysis, stage)
        protect_others(output, hidden, scan.path)
        if options.report:
            from gpukin.workflows.fit_report import fit_report  # loads matplotlib

            (hidden / report).write_text(fit_report(analysis, stage), encoding="utf-8")
    return analysis, report
