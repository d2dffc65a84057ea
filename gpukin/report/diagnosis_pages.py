"""What the report of a training, and a patient's page, show."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukin.analysis.diagnosis import TrainingFindings
from gpukin.io.table import by_column
from gpukin.report import charts
from gpukin.report import curve_plots as figures
from gpukin.report.page import Grid, Picture, Section, render
from gpukin.report.slices import ABOUT_SLICES, Slicer
from gpukin.ssm.ensemble import COMBINED, SSMEnsemble
from gpukin.ssm.trained import Prediction, Trained

_RESEARCH = "For research use only. This is not a diagnosis."


def training_page(found: TrainingFindings) -> str:
    patterns = Section(
        "Patterns",
        "Means over the members. Red is higher in the first-named group. Maps are flipped as the "
        f"subjects' were. {ABOUT_SLICES}",
    )
    for name, (mask, values) in found.patterns().items():
        patterns.pictures.append(
            Slicer(found.grid, mask, np.abs(values)).picture(values, "z", f"{name}.", "RdBu_r")
        )
    sections = [_hold_out(found.ensemble, found.performance), _members(found.ensemble), patterns]
    return render("Ensemble SSM/PCA", [found.summary()], [_RESEARCH, *found.notes], sections)


def _hold_out(ensemble: SSMEnsemble, models: Mapping[str, Mapping[str, Any]]) -> Section:
    section, classes = (
        Section("Hold-out", "Percentages, with 95% intervals."),
        ensemble.classes_.tolist(),
    )
    overall, by_class = [], []
    for name, rules in models.items():
        chosen = rules[ensemble.size]
        figure = charts.matrix(
            np.array(chosen["confusion"]), classes, ("Predicted", "True"), counts=True
        )
        section.pictures.append(Picture.of(figure, f"{name}, with {chosen['members']} members."))
        for rule, one in rules.items():
            overall.append(
                {"Model": name, "Size rule": rule, "Members": one["members"]}
                | _shares(one, "balanced_accuracy", "accuracy")
            )
        by_class += [
            {"Model": name, "Group": k} | _shares(v, "sensitivity", "specificity")
            for k, v in chosen["classes"].items()
        ]
    section.tables += [Grid.of(by_column(overall)), Grid.of(by_column(by_class))]
    return section


def _shares(found: Mapping[str, Any], *names: str) -> dict[str, str]:
    return {
        name.replace("_", " ").capitalize(): "{:.1f} ({:.1f} to {:.1f})".format(
            *100 * np.array([found[name], *found[f"{name}_interval"]])
        )
        for name in names
    }


def _members(ensemble: SSMEnsemble) -> Section:
    curves = {name: 100 * one.accuracy for name, one in ensemble.voters_.items()}
    growth = figures.lines(
        1 + np.arange(ensemble.seeds), curves, "Balanced accuracy (%)", "Members", log=True
    )
    with warnings.catch_warnings(action="ignore"):
        each = [np.corrcoef(one[np.isfinite(one[:, 0])].T) for one in ensemble.validation_scores_]
    correlations = charts.matrix(np.atleast_2d(np.mean(each, axis=0)), ensemble.features_, ("", ""))
    table = {
        "Pattern": ensemble.features_,
        "Chosen by members (%)": 100
        * ensemble.voters_[COMBINED].rules[..., :-1].any(axis=1).mean(axis=0),
        "Variance explained (%)": 100
        * np.mean([[p.variance for p in one.patterns] for one in ensemble.members_], axis=0),
    }
    pictures = [
        Picture.of(
            growth,
            "In validation, where a subject has votes only from members that did not train on it.",
        ),
        Picture.of(
            correlations, "Correlation of the scores in validation, as the mean over the members."
        ),
    ]
    return Section("Ensemble", pictures=pictures, tables=[Grid.of(table)])


def patient_page(trained: Trained, found: Prediction, row: int, name: str) -> str:
    classes, features = trained.about["classes"], trained.about["features"]
    figure = charts.among_groups(trained.arrays["quantiles"], classes, features, found.scores[row])
    caption = (
        "The red line is this subject. Bars span the middle half of each training group and lines "
        "90% of it, "
        "as scored by members that did not train on them."
    )
    sections = [
        Section(
            "Votes",
            "Shares of votes are not probabilities. Every subject is put in one of these groups, "
            "even one that belongs to none.",
            tables=[Grid.of({"Group": classes, "Votes (%)": 100 * found.votes[row]})],
        ),
        Section(
            "Pattern scores",
            pictures=[Picture.of(figure, caption)],
            tables=[Grid.of({"Pattern": features, "z-score": found.scores[row]})],
        ),
    ]
    notes = [_RESEARCH]
    if found.unusual[row]:
        notes.append("These maps are unlike those of any training subject. Check them.")
    lead = [f"Most like the group {found.classes[row]}."]
    return render(f"Pattern scores of {name}", lead, notes, sections)
