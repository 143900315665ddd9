"""The figures of every run, and their JSON file."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Figures:
    cpu_us: float
    user_percent: float
    per_second: float
    #: Zero where the load does not time its requests.
    p99_us: float
    bytes_out: float
    peak_mib: float
    requests: int
    failed: int


#: By contender. Only the figures of one run were taken under the same conditions.
type Run = dict[str, Figures]


@dataclass
class Results:
    #: By workload.
    runs: dict[str, list[Run]] = field(default_factory=dict)
    #: Resident MiB, by situation and contender.
    footprint: dict[str, dict[str, float]] = field(default_factory=dict)
    start_ms: float | None = None
    #: A second while idle, by contender.
    wake_ups: dict[str, float] = field(default_factory=dict)

    def failed(self) -> int:
        return sum(figures.failed for runs in self.runs.values() for run in runs for figures in run.values())

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(files: Iterable[Path]) -> "Results":
        """Pools the runs of all the files. A footprint has no runs, so there a later file's figure wins."""
        merged = Results()
        for file in files:
            saved = json.loads(file.read_text())
            for key, runs in saved["runs"].items():
                merged.runs.setdefault(key, []).extend({name: Figures(**run[name]) for name in run} for run in runs)
            for situation, row in saved["footprint"].items():
                merged.footprint.setdefault(situation, {}).update(row)
            merged.start_ms = saved["start_ms"] or merged.start_ms
            merged.wake_ups |= saved.get("wake_ups", {})
        return merged
