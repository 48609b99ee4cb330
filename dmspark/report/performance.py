"""Plots of predicted and measured performance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dmspark.report.figures import ACCENT_COLOR, TEXT_COLOR, create_axes
from dmspark.report.terminal import DisplayColumns


def plot_speedups(
    estimates: DisplayColumns, phases: Sequence[str], saturation_machines: int
) -> Any:
    """Plot the speed-up and the time by phase against the number of machines."""
    figure = create_axes(10.5, 4).figure
    figure.clear()
    speedup_axes, phase_axes = figure.subplots(1, 2)
    machines = estimates["machines"]
    face_colors = [
        "white" if is_extrapolated else ACCENT_COLOR
        for is_extrapolated in estimates["extrapolated"]
    ]
    speedup_axes.plot(machines, machines, ":", color=TEXT_COLOR, linewidth=0.8, label="ideal")
    speedup_axes.plot(machines, estimates["speedup"], color=ACCENT_COLOR, label="predicted")
    speedup_axes.scatter(
        machines, estimates["speedup"], c=face_colors, edgecolors=ACCENT_COLOR, zorder=3
    )
    if machines[0] <= saturation_machines <= machines[-1]:
        speedup_axes.axvline(
            saturation_machines, color="#c0504d", linewidth=0.8, label="saturation"
        )
    speedup_axes.set(xscale="log", yscale="log", xlabel="machines", ylabel="speed-up")
    speedup_axes.set_xticks(machines, map(str, machines))
    speedup_axes.legend(frameon=False)
    bar_bottoms = np.zeros(len(machines))
    for phase in phases:
        phase_axes.bar(list(map(str, machines)), estimates[phase], bottom=bar_bottoms, label=phase)
        bar_bottoms += estimates[phase]
    phase_axes.set(xlabel="machines", ylabel="seconds")
    phase_axes.legend(frameon=False)
    return figure


def plot_predicted_against_measured(runs: DisplayColumns) -> Any:
    """Plot the predicted seconds of each run against its measured seconds, by plan."""
    axes = create_axes(5.5, 5)
    measured, predicted, plans = (np.array(runs[name]) for name in ("seconds", "predicted", "plan"))
    limits = np.array([min(*measured, *predicted) / 1.3, max(*measured, *predicted) * 1.3])
    axes.fill_between(
        limits, limits / 1.15, limits * 1.15, color=ACCENT_COLOR, alpha=0.12, label="within 15 %"
    )
    for plan in np.unique(plans):
        axes.scatter(measured[plans == plan], predicted[plans == plan], 22, label=plan)
    axes.set(xscale="log", yscale="log", xlabel="measured seconds", ylabel="predicted seconds")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("{x:g}" if limits[1] < 30 * limits[0] else "")
    axes.legend(frameon=False)
    return axes.figure
