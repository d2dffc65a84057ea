"""What the report of a comparison of models shows."""

from collections.abc import Mapping

import numpy as np

from gpukin.analysis.model_comparison import ComparisonFindings
from gpukin.core.arrays import Array
from gpukin.io.table import by_column
from gpukin.report import curve_plots as figures
from gpukin.report.page import Grid, Picture, Section, render
from gpukin.retest.comparison import Comparison, rows_of
from gpukin.retest.metrics import METRICS

_MEANINGS = METRICS | {
    "ID": "Identifiability: the median absolute deviation of bootstrap replicates"
}


def comparison_page(found: ComparisonFindings) -> str:
    sections = [
        _outcome(name, one, found.models, found.lengths, found.regions)
        for name, one in found.outcomes.items()
    ]
    if found.preference:
        text = (
            "The model with the least AIC in most scans, at the full length, among those that fit "
            "every frame. Each model's share is that of the scans which prefer it. The margin is "
            "the median by which the preferred model's AIC is under the next; under 2 is weak."
        )
        table = Grid.of(by_column(found.preference))
        sections.append(Section("Which model each region prefers", text, tables=[table]))
    if found.agreement:
        columns = by_column(found.agreement)
        sections.append(_agreement({name: np.array(cells) for name, cells in columns.items()}))
    return render("Comparison of models and scan lengths", [found.summary()], found.notes, sections)


def _outcome(
    name: str, found: Comparison, models: list[str], lengths: list[float], regions: list[str]
) -> Section:
    section = Section(
        name,
        "Medians over subjects and regions. The first table ranks the models at the full length, 1 "
        "being best. Flagged fits are left out of the medians, and count as the worst in the "
        "ranks. The second gives the shortest stable scan in minutes: from it on, the ratio "
        "to the full scan averages 95 to 105%, with a standard deviation under 10%.",
    )
    for metric, values in found.summary.items():
        figure = figures.lines(
            np.array(lengths),
            dict(zip(models, values, strict=True)),
            metric,
            "Scan length (min)",
            log=metric not in ("ICC", "PD"),
        )
        section.pictures.append(Picture.of(figure, f"{_MEANINGS[metric]}."))
    ranks = {
        key: np.array([f"{r:g}".replace("nan", "") for r in rank[:, 0]])
        for key, rank in found.ranks.items()
    }
    ranks["Flagged"] = np.array([f"{share:.1%}" for share in found.flagged_share[:, 0]])
    ranks["Flagged"][np.isnan(found.flagged_share[:, 0])] = ""
    section.tables.append(Grid.of(by_column(list(rows_of({"Model": list(models)}, ranks)))))
    shortest = np.array([*(f"{length:.4g}" for length in lengths), "n/a"])[found.shortest_stable]
    section.tables.append(
        Grid.of({"Region": regions, **dict(zip(models, shortest.tolist(), strict=True))})
    )
    return section


def _agreement(rows: Mapping[str, Array]) -> Section:
    section = Section(
        "Voxels against regions", "Each point is one region of one scan, at the full length."
    )
    for model in dict.fromkeys(rows["model"]):
        own = rows["model"] == model
        x, y, outcome = rows["regional"][own], rows["voxel_mean"][own], rows["outcome"][own][0]
        figure = figures.agreement(x, y, (f"{outcome} of the region's curve", "Mean of its voxels"))
        section.pictures.append(
            Picture.of(figure, f"{model}: the median ratio is {np.nanmedian(y / x):.3f}.")
        )
    return section
