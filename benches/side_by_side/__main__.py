"""Does what the command line of benches/compare asks for."""

import argparse
import sys
from collections.abc import Sequence

from side_by_side import footprint, idle, report
from side_by_side.contenders import CONTENDERS, Contender, line_up, with_twin
from side_by_side.measure import Effort, measure, running
from side_by_side.namespace import staged
from side_by_side.options import parse
from side_by_side.results import Results
from side_by_side.stage import Stage
from side_by_side.train import train
from side_by_side.turns import Schedule, take_turns
from side_by_side.workloads import PROXIES, WORKLOADS


def hold(stage: Stage, key: str, name: str, seconds: int) -> Results:
    with running(stage, WORKLOADS[key], {name: CONTENDERS[name]}) as proxies:
        print(proxies[name].pid, flush=True)
        return Results({key: [take_turns(WORKLOADS[key], proxies, Schedule(1, seconds))]})


def compare(stage: Stage, options: argparse.Namespace) -> Results:
    def chosen(names: Sequence[str]) -> dict[str, Contender]:
        return line_up([name for name in names if name in options.only], dict(options.binary))

    results, effort = Results(), Effort(options.runs, options.turns, options.seconds)
    for key in options.workloads or [*WORKLOADS, "footprint", "wake-ups"]:
        if key == "footprint":
            results.footprint = footprint.memory(stage, chosen(PROXIES))
            results.start_ms = footprint.start_ms(stage)
        elif key == "crowd-memory":
            results.footprint |= footprint.memory(stage, chosen(PROXIES), footprint.CROWDS)
        elif key == "wake-ups":
            results.wake_ups = idle.wake_ups(stage, chosen(PROXIES))
        elif entries := with_twin(chosen(WORKLOADS[key].contenders)):
            for run in measure(stage, WORKLOADS[key], entries, effort):
                results.runs.setdefault(key, []).append(run)
                print(report.progress(key, run), file=sys.stderr)
        # Saving after each workload keeps what was measured if a later one breaks off.
        if options.json:
            results.save(options.json)
    return results


def main() -> int:
    options = parse()
    if options.report:
        results = Results.load(options.report)
    else:
        with staged(options.nginx_file, options.congestion, options.train) as stage:
            if options.train:
                train(stage)
                return 0
            if options.hold:
                results = hold(stage, options.workloads[0], options.only[0], options.hold)
            else:
                results = compare(stage, options)
    print(report.tables(results), end="")
    if options.json:
        results.save(options.json)
    if options.chart:
        # matplotlib takes a second to load, which a run without a chart should not wait for.
        from side_by_side import chart

        chart.draw(results, options.chart)
    return int(results.failed() > 0)


sys.exit(main())
