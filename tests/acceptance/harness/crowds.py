"""The Go programs of the flood tests: crowds of clients, their upstream, and a meter for the router's memory."""

import dataclasses
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.counting import PORT
from harness.go_programs import go_program
from harness.observed import fetch
from harness.process import Process, wait_for

# One process holds a whole crowd, and common hard limits allow it 20,000 descriptors.
MOST_CONNECTIONS = 19_000
LONGEST_QUEUE = Path("/proc/sys/net/core/somaxconn")
SOURCE = "127.0.6.1"
ROUTE = {"name": "crowd", "prefix": "/crowd/", "stripPrefix": True, "upstream": f"http://{SOURCE}:{PORT}"}
# Clients and upstreams stand for other machines, so they must not take the router's core from it. A kernel that
# schedules by session heeds only the session's niceness.
IN_THE_BACKGROUND = ["nice", "-n", "5", "sh", "-c", 'echo 5 >/proc/self/autogroup; exec "$@"', "sh"]


@dataclass(frozen=True)
class Flood:
    """The options of go/crowd. `path` is one of those in go/source/replies.go, if the clients get as far as to ask."""

    kind: str
    connections: int
    path: str = ""
    streams: int = 1
    encoding: str = "identity"

    def times(self, factor: int) -> Self:
        return dataclasses.replace(self, connections=min(self.connections * factor, MOST_CONNECTIONS))


class Crowd(Process):
    def __init__(self, flood: Flood, log: Path) -> None:
        self.flood = flood
        options = dataclasses.asdict(flood) | {"path": f"/crowd{flood.path}"}
        arguments = [f"-{name}={value}" for name, value in options.items()]
        super().__init__([*IN_THE_BACKGROUND, go_program("crowd"), *arguments], log)

    def tally(self) -> dict[str, int]:
        """How many connections were `tried`, `streams` opened, and requests `refused`, `cut` or given each status."""
        assert self.popen.poll() is None, f"the crowd has ended: {self.output()[-2000:]}"
        return wait_for(self.json_lines, "the crowd's first tally")[-1]

    def wait_until_all_have_tried(self) -> None:
        wait_for(lambda: self.tally().get("tried") == self.flood.connections, "the crowd to connect", seconds=60)


class Source(Process):
    """The upstream of ROUTE."""

    def __init__(self, log: Path) -> None:
        # Its queue must hold a whole flood, or the flood would end in connect timeouts. The router gets the usual one.
        usual = LONGEST_QUEUE.read_text()
        LONGEST_QUEUE.write_text(str(MOST_CONNECTIONS))
        try:
            super().__init__([*IN_THE_BACKGROUND, go_program("source"), f"-listen={SOURCE}:{PORT}"], log)
            self.wait_for_port(PORT, SOURCE)
        finally:
            LONGEST_QUEUE.write_text(usual)

    def counts(self) -> dict[str, int]:
        """How many requests have `arrived`, and how many are still `open`."""
        counts: dict[str, int] = fetch("/counts", host=SOURCE, port=PORT).json()
        return counts

    def wait_until_arrivals_end(self) -> None:
        def none_arrive() -> bool:
            before = self.counts()["arrived"]
            time.sleep(0.5)
            return self.counts()["arrived"] == before

        wait_for(none_arrive, "the last of the crowd's requests", seconds=60)


@dataclass(frozen=True)
class Memory:
    """In MiB."""

    resident: float
    buffers: float

    @property
    def total(self) -> float:
        return self.resident + self.buffers

    def __str__(self) -> str:
        return f"{self.total:.0f} MiB ({self.resident:.0f} resident, {self.buffers:.0f} in sockets)"


class Meter(Process):
    def __init__(self, router: Process, log: Path) -> None:
        super().__init__([go_program("meter"), f"-pid={router.popen.pid}", f"-upstream-port={PORT}"], log)

    def samples(self) -> list[Memory]:
        lines = wait_for(self.json_lines, "the meter's first sample")
        return [Memory(line["resident"] / 2**20, line["buffers"] / 2**20) for line in lines]

    def now(self) -> Memory:
        assert self.popen.poll() is None, f"the meter has ended: {self.output()[-200:]}"
        return self.samples()[-1]

    def peak(self) -> Memory:
        return max(self.samples(), key=lambda sample: sample.total)
