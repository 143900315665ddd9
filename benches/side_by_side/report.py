"""The figures as Markdown tables. A ratio is taken within each run, and a table shows the median over the runs."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter

from side_by_side.contenders import AGAIN, PEER_NAMES
from side_by_side.results import Figures, Results, Run
from side_by_side.workloads import WORKLOADS

type Pick = Callable[[Figures], float]
#: By column.
type Row = Mapping[str, float]

CPU: Pick = attrgetter("cpu_us")
P99: Pick = attrgetter("p99_us")
PLAIN_TABLES: dict[str, Pick] = {
    "User time, % of CPU": attrgetter("user_percent"),
    "Requests per second": attrgetter("per_second"),
    "p99 in µs": P99,
    "Bytes out per request": attrgetter("bytes_out"),
    "Peak MiB": attrgetter("peak_mib"),
}
RATIO_TABLES = {
    "The better of tuned nginx and HAProxy, over": ["tuned-nginx", "haproxy"],
    "The chart's nginx, over": ["chart-nginx"],
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def of_each(pick: Pick) -> Callable[[Run], Row]:
    return lambda run: {name: pick(figures) for name, figures in run.items() if pick(figures)}


def _columns(rows: Iterable[Row]) -> list[str]:
    """The routers, then the peers."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    return sorted(name for name in names if name not in PEER_NAMES) + [name for name in PEER_NAMES if name in names]


def medians(runs: Sequence[Run], row_of: Callable[[Run], Row]) -> Row:
    rows = [row_of(run) for run in runs]
    return {name: statistics.median(row[name] for row in rows if name in row) for name in _columns(rows)}


def _ratios(runs: Sequence[Run], pick: Pick, peers: Sequence[str]) -> Row:
    """The lowest figure among `peers` over each router's, so that more than 1 is a lead."""

    def row_of(run: Run) -> Row:
        row = of_each(pick)(run)
        best = min((row[name] for name in peers if name in row), default=None)
        return {name: best / value for name, value in row.items() if best and name not in PEER_NAMES}

    return medians(runs, row_of)


def error_percent(run: Run, pick: Pick = CPU) -> float | None:
    """How far the two entries of one router are apart, if the run has them."""
    row = of_each(pick)(run)
    pairs = ((row[name], row[name + AGAIN]) for name in row if name + AGAIN in row)
    return next((100 * abs(one - other) / statistics.mean([one, other]) for one, other in pairs), None)


def _errors(runs: Sequence[Run], pick: Pick) -> Row:
    errors = [error for run in runs if (error := error_percent(run, pick)) is not None]
    return {"median run": statistics.median(errors), "worst run": max(errors)} if errors else {}


def _failures(runs: Sequence[Run]) -> Row:
    """A median would hide the one run in which requests failed, so these are added up."""
    names = {name for run in runs for name in run}
    return {name: total for name in names if (total := sum(run[name].failed for run in runs if name in run))}


def _table(title: str, rows: Mapping[str, Row], show: Callable[[float], str] = number) -> str:
    """Leaves out the rows that have no figure, and is empty if there is none at all."""
    names = _columns(rows.values())
    lines = [[title, *names], ["---", *["--:"] * len(names)]]
    lines += [[label, *(show(row[it]) if it in row else "" for it in names)] for label, row in rows.items() if row]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" if names else ""


def tables(results: Results) -> str:
    by_title = {workload.title: results.runs[key] for key, workload in WORKLOADS.items() if key in results.runs}
    compared = {title: (runs, CPU) for title, runs in by_title.items()}
    compared |= {f"{title}, p99": (runs, P99) for title, runs in by_title.items()}

    def plain(title: str, pick: Pick) -> str:
        return _table(title, {label: medians(runs, of_each(pick)) for label, runs in by_title.items()})

    parts = [plain("CPU µs per request", CPU)]
    for title, peers in RATIO_TABLES.items():
        parts.append(_table(title, {label: _ratios(*it, peers) for label, it in compared.items()}, "{:.2f}".format))
    parts.append(_table("Error in %", {label: _errors(*it) for label, it in compared.items()}))
    parts += [plain(title, pick) for title, pick in PLAIN_TABLES.items()]
    parts.append(_table("Resident MiB", results.footprint))
    parts.append(_table("Wake-ups a second", {"idle": results.wake_ups}))
    if results.start_ms:
        parts.append(f"From start to first reply: {results.start_ms:.1f} ms\n")
    if by_title:
        failures = {label: _failures(runs) for label, runs in by_title.items()}
        parts.append(_table("Failed requests", failures, "{:,.0f}".format) or "No request failed.\n")
    return "".join(parts)


def progress(key: str, run: Run) -> str:
    """One line for a run that has just ended."""
    error = error_percent(run)
    figures = [f"{name} {number(value)}" for name, value in medians([run], of_each(CPU)).items()]
    return "  ".join([f"{key}:", *figures, *([] if error is None else [f"(error {error:.1f}%)"])])
