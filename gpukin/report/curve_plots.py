"""Figures of curves: inputs, fits with their residuals, and graphical plots."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gpukin.core.arrays import Array
from gpukin.report.style import FITTED, MEASURED, UNUSED, WIDTH

TIME = "Time from injection (min)"
_COLUMNS = 4


def panel(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    """One of three figures across the page."""
    figure = Figure((WIDTH / 3 - 0.15, 2.7))
    axes = figure.add_axes((0.19, 0.16, 0.78, 0.78), xlabel=x_label, ylabel=y_label)
    axes.ticklabel_format(axis="y", scilimits=(-4, 5))  # six digits would push the label out
    return figure, axes


def lines(
    time: Array,
    curves: Mapping[str, Array],
    y_label: str,
    x_label: str = TIME,
    log: bool = False,
    errors: Sequence[Array] = (),
) -> Figure:
    figure, axes = panel(x_label, y_label)
    drawn = [
        axes.plot(time, curve, ".-", linewidth=1, markersize=4)[0] for curve in curves.values()
    ]
    for line, curve, error in zip(drawn, curves.values(), errors, strict=False):
        axes.fill_between(
            time, curve - error, curve + error, color=line.get_color(), alpha=0.2, lw=0
        )
    values = np.array(list(curves.values()))
    if log and (values > 0).any() and np.nanmax(values) > 20 * values[values > 0].min():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    elif not log:
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    if len(curves) > 1:
        axes.legend(drawn, list(curves), fontsize=7)
    return figure


def agreement(x: Array, y: Array, labels: tuple[str, str]) -> Figure:
    """A scatter plot with the line of identity."""
    figure, axes = panel(*labels)
    axes.plot(x, y, ".", color=MEASURED, markersize=4)
    if np.isfinite(x).any():
        axes.axline((np.nanmedian(x),) * 2, slope=1, color=FITTED, linewidth=1)
    return figure


def samples(
    points: tuple[Array, Array], line: tuple[Array, Array], y_label: str, bolus: bool = False
) -> Figure:
    """Measured points with the function fitted to them. A bolus gets a square-root time axis."""
    figure, axes = panel(TIME, y_label)
    axes.plot(*points, ".", color=MEASURED, markersize=5 if len(points[0]) < 60 else 2)
    axes.plot(*line, color=FITTED, linewidth=1.2)
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    if bolus:
        axes.set_xscale("function", functions=(lambda t: np.sqrt(np.maximum(t, 0)), np.square))
        axes.set_xticks([0, 1, 5, 15, 30, 60, 120, 240])
        axes.set_xlim(0, line[0][-1])
    return figure


def straight_line(x: Array, y: Array, used: Array, labels: tuple[str, str]) -> Figure:
    """A graphical plot with its regression line."""
    figure, axes = panel(*labels)
    axes.plot(x[used], y[used], ".", color=MEASURED)
    if np.all(np.isfinite([x[used], y[used]])):
        axes.plot(x[used], np.polynomial.Polynomial.fit(x[used], y[used], 1)(x[used]), color=FITTED)
    early = ~used & (x >= 0) & (x <= np.max(x[used])) & (y >= 0)
    axes.plot(x[early], y[early], ".", color=UNUSED)
    return figure


def fits(
    time: Array, weights: Array, titles: Sequence[str], measured: Array, fitted: Array, unit: str
) -> Figure:
    """A panel for each curve (curves, frames), over one of its weighted residuals."""
    used, rows = weights > 0, -(-len(titles) // _COLUMNS)
    height = 2.75 * rows
    figure = Figure((WIDTH, height))
    for i, (title, points, line) in enumerate(zip(titles, measured, fitted, strict=True)):
        row, column = divmod(i, _COLUMNS)
        left, bottom, width = (column + 0.25) / _COLUMNS, (rows - row - 1) / rows, 0.73 / _COLUMNS
        upper = figure.add_axes((left, bottom + 1.0 / height, width, 1.3 / height), title=title)
        lower = figure.add_axes((left, bottom + 0.45 / height, width, 0.45 / height), xlabel=TIME)
        upper.plot(time[~used], points[~used], ".", color=UNUSED)
        upper.plot(time[used], points[used], ".", color=MEASURED)
        upper.plot(
            time[used], line[used], "-" if used.sum() > 1 else "_", color=FITTED, linewidth=1.3
        )
        lower.axhline(0, color=FITTED, linewidth=0.8)
        lower.plot(time[used], (np.sqrt(weights) * (points - line))[used], ".", color=MEASURED)
        upper.set_xticks([])
        lower.set_xlim(upper.get_xlim())
        upper.yaxis.set_major_locator(MaxNLocator(4))
        if column == 0:
            upper.set_ylabel(unit)
            lower.set_ylabel("Residual")
    return figure


def intervals(
    names: Sequence[str], values: Array, lower: Array, upper: Array, label: str
) -> Figure:
    figure = Figure((WIDTH / 2, 0.7 + 0.22 * len(names)), layout="constrained")
    axes, rows = figure.add_subplot(xlabel=label), np.arange(len(names))
    axes.hlines(rows, lower, upper, color=FITTED)
    axes.plot(values, rows, "o", color=MEASURED, markersize=4)
    axes.set_yticks(rows, [f"{name:.36}" for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    return figure


def residual_map(weights: Array, measured: Array, fitted: Array) -> Figure:
    """Every curve's weighted residuals, each scaled to unit root mean square."""
    residuals = np.where(weights > 0, np.sqrt(weights) * (measured - fitted), np.nan)
    with np.errstate(all="ignore"):
        residuals /= np.sqrt(np.nansum(residuals**2, axis=1, keepdims=True) / (weights > 0).sum())
    figure = Figure((WIDTH, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Row of the table", ylabel="Frame")
    extent = (0.5, len(measured) + 0.5, 0.5, len(weights) + 0.5)
    picture = axes.imshow(
        residuals.T, "RdBu_r", vmin=-3, vmax=3, origin="lower", extent=extent, aspect="auto"
    )
    figure.colorbar(picture, label="Residual / its RMS", pad=0.01)
    return figure
