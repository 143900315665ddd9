"""The README's chart."""

from pathlib import Path

import matplotlib.pyplot as plt

from side_by_side.report import CPU, medians, number, of_each
from side_by_side.results import Results
from side_by_side.workloads import WORKLOADS

CHARTED = ["small", "webhook", "tls-upstream", "zstd", "download", "connections"]
BARS = {
    "release": ("internal-router", "#1a7f64"),
    "router": ("its plain build", "#1a7f64"),
    "tuned-nginx": ("tuned nginx", "#8c959f"),
    "haproxy": ("tuned HAProxy", "#8c959f"),
    "chart-nginx": ("the chart's nginx", "#c9672b"),
    "caddy": ("Caddy", "#8c959f"),
    "relay": ("bare TCP relay", "#d0d7de"),
}


def draw(results: Results, path: Path) -> None:
    figure, panels = plt.subplots(2, 3, figsize=(11, 4.6), layout="constrained")
    figure.suptitle("CPU microseconds per request (less is better)", fontweight="bold")
    for panel, key in zip(panels.flat, CHARTED, strict=True):
        cpu = medians(results.runs.get(key, []), of_each(CPU))
        shown = {name: cpu[name] for name in BARS if name in cpu}
        labels, colours = [BARS[name][0] for name in shown], [BARS[name][1] for name in shown]
        bars = panel.barh(labels, list(shown.values()), color=colours)
        panel.bar_label(bars, [number(value) for value in shown.values()], padding=3, fontsize=9)
        panel.set(xticks=[], ylim=(len(BARS) - 0.5, -0.5))
        panel.margins(x=0.22)
        panel.set_title(WORKLOADS[key].title, loc="left", fontsize=10, fontweight="bold")
        panel.tick_params(length=0, labelsize=9)
        panel.spines[:].set_visible(False)
    figure.savefig(path, dpi=120)
