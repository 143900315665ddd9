"""Measures how many webhooks a second the spool stores, while their source is down. Run it with benches/spool-rate.

Each round has a new router and an empty spool. A webhook counts once its sender has the 202, and so once it is synced.
The senders share the machine's cores with the router.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import network
from harness.router import ROOT
from harness.spool_rig import SpoolRig


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benches/spool-rate", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--senders", type=int, default=64, help="how many send at once")
    parser.add_argument("--size", type=int, default=20_000, help="the bytes in each body")
    parser.add_argument("--count", type=int, default=10_000, help="the webhooks in each round")
    parser.add_argument("--rounds", type=int, default=5, help="how often to measure")
    parser.add_argument("--folder", type=Path, default=ROOT / "target", help="a folder on the disk to measure")
    return parser.parse_args()


def measure_round(options: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, SpoolRig(Path(folder)) as rig:
        rig.router(maxSize="100GiB")
        # Only the first webhook of an outage waits for its source.
        rig.store(rig.github)
        sender = rig.sender(rig.github, measure=True, senders=options.senders, size=options.size, count=options.count)
        sender.popen.wait()
        [result] = sender.json_lines()
        if result["notStored"] or rig.counts() != {"pending": options.count + 1}:
            raise SystemExit(f"not every webhook was stored: the senders report {result}, and the spool {rig.counts()}")
    rate: float = result["storedPerSecond"]
    print(f"{rate:,.0f} a second; answers took {result['medianMs']:.1f} ms at p50 and {result['p99Ms']:.1f} ms at p99")
    return rate


def main() -> None:
    options = parse_options()
    network.enter()
    rates = [measure_round(options) for _ in range(options.rounds)]
    print(
        f"median: {statistics.median(rates):,.0f} webhooks of {options.size:,} bytes a second, "
        f"from {options.senders} senders ({min(rates):,.0f} to {max(rates):,.0f})"
    )


if __name__ == "__main__":
    main()
