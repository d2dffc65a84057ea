"""The part of a report that shows each fit of the blood."""

import numpy as np

from gpukin.analysis.fitting import FitFindings
from gpukin.analysis.model_building import FITTED_DELAY
from gpukin.blood.delay import delay_profile
from gpukin.blood.prepare import PreparedBlood
from gpukin.report import curve_plots as figures
from gpukin.report.page import Picture, Section
from gpukin.report.style import FITTED, MEASURED


def blood_section(findings: FitFindings, prepared: PreparedBlood, activity: str) -> Section:
    section = Section("Blood", "Points are samples, and lines are what the model uses.")
    blood, scan = prepared.blood, findings.scan
    time = np.union1d(blood.time, np.linspace(0, blood.time[-1], 300))
    for name, step in prepared.steps.items():
        points, is_input = (step.samples.time, step.samples.values), name == "input"
        label = activity if is_input else name.capitalize()
        figure = figures.samples(points, (time, step.shape(time)), label, bolus=is_input)
        what = "Parent in plasma, before the delay" if is_input else label
        section.pictures.append(Picture.of(figure, f"{what}: {step.method}."))
    if blood.whole_blood is not None:
        figure = figures.samples(
            (time[:0], time[:0]), (blood.time, blood.whole_blood), activity, True
        )
        section.pictures.append(Picture.of(figure, "Whole blood."))
    if findings.settings["delay"].origin == FITTED_DELAY:
        delays, misfit = delay_profile(scan.frames, blood, scan.mean, findings.weights)
        figure, axes = figures.panel("Delay (s)", "Misfit of the early frames (%)")
        axes.plot(60 * delays, 100 * np.sqrt(misfit), color=MEASURED, linewidth=1.2)
        axes.axvline(float(findings.settings["delay"].value), color=FITTED, linewidth=1)
        section.pictures.append(Picture.of(figure, "The delay that best fits the mean curve."))
    return section
