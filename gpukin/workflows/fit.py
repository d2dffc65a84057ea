"""Fit one model to one scan: files in, files out."""

from pathlib import Path

from gpukin.engine.backends import get_backend
from gpukin.io.bids import ResultNames
from gpukin.io.staging import staged, writing_to
from gpukin.models.registry import find_model
from gpukin.workflows.analysis import analyse
from gpukin.workflows.building import applicable
from gpukin.workflows.loading import load_scan
from gpukin.workflows.options import FitOptions, Stage, quietly
from gpukin.workflows.results import protect_others, write_results


def fit_files(
    model: str, source: Path, output: Path, options: FitOptions, stage: Stage = quietly
) -> list[str]:
    """Write a model's results for an image or a table of curves. Gives lines for the user."""
    kind = find_model(model)
    options, notes = applicable(kind, options)
    get_backend(options.backend)
    with staged(output) as folder:
        scan = load_scan(source, options, stage)
        scan.notes += notes
        analysis = analyse(kind, scan, options, stage)
        names = ResultNames.of(source, analysis.model.label)
        report = f"{names.report(scan.voxels is not None)}.html"
        with writing_to(output):
            write_results(folder, names, analysis, stage)
            protect_others(output, folder, source)
            if options.report:
                from gpukin.workflows.fit_report import fit_report  # loads matplotlib

                (folder / report).write_text(fit_report(analysis, stage), encoding="utf-8")
    return [
        *scan.notes,
        *(f"{name}: {setting}" for name, setting in analysis.settings.items()),
        *analysis.summary(),
        f"Report: {output / report}" if options.report else f"Results are in {output}",
    ]
