"""The command line of benches/compare."""

import argparse
import os
from pathlib import Path

from side_by_side.contenders import AGAIN, CONTENDERS
from side_by_side.stage import RUNTIME_FILE
from side_by_side.workloads import GROUPS, MEASURES, WORKLOADS


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text}")
    return int(text)


def _named_binary(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not name or not os.path.isfile(path) or not os.access(path, os.X_OK):
        raise argparse.ArgumentTypeError(f"expected NAME=PATH with the path of a program, found {text!r}")
    if name in CONTENDERS or name.endswith((AGAIN, "-native")):
        raise argparse.ArgumentTypeError(f"the name {name!r} is reserved")
    return name, Path(path).resolve()


def parse() -> argparse.Namespace:
    description = "Measures the router beside its peers, and prints tables. Exits with 1 if any request failed."
    parser = argparse.ArgumentParser(prog="benches/compare", description=description)
    add = parser.add_argument
    add("workloads", nargs="*", choices=[*WORKLOADS, *MEASURES, *GROUPS], help="default: all")
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="these contenders alone")
    add(
        "--binary",
        type=_named_binary,
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="enter a further router binary, as NAME beside router and as NAME-native beside router-native; repeatable",
    )
    add("--runs", type=_positive, default=3, help="each figure is the median of this many runs (default: 3)")
    add("--turns", type=_positive, default=35, help="each contender's turns of 0.2 s in a run (default: 35)")
    add("--seconds", type=_positive, default=2, help="the length of a run of one contender alone (default: 2)")
    add("--nginx-file", type=Path, default=RUNTIME_FILE)
    add("--congestion", default="cubic", help="TCP's congestion control (default: cubic, as in Linux)")
    add("--json", type=Path, metavar="FILE", help="save the figures of every run")
    add("--chart", type=Path, metavar="FILE", help="draw the main workloads into this PNG file")

    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--report", nargs="+", type=Path, metavar="FILE", help="measure nothing, and pool these saved results")
    instead(
        "--hold",
        type=_positive,
        metavar="SECONDS",
        help="print the pid of one contender, and keep it under one workload without a pause, for a profiler",
    )
    instead("--train", action="store_true", help="measure nothing; see scripts/build-release")

    options = parser.parse_args()
    options.workloads = [key for name in options.workloads for key in GROUPS.get(name, [name])]
    if options.hold:
        workload = WORKLOADS.get(options.workloads[0]) if len(options.workloads) == 1 else None
        if workload is None or len(options.only) != 1 or options.binary:
            parser.error("--hold takes one workload, one contender after --only, and no --binary")
    return options
