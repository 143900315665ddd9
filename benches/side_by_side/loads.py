"""The load generators: how each is started, paused and ended, and how its outcome is read."""

import contextlib
import json
import math
import re
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.process import Process

from side_by_side.clients import Client
from side_by_side.traffic import BROWSER, PATIENCE_SECONDS, Outcome

REPORT_SCRIPT = """
setup = function(thread) only_thread = thread end
done = function(summary)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
    failed = failed - math.min(errors.read, only_thread:get("ended_by_close") or 0)
    print(string.format("[%d, %d, %d]", summary.requests, failed, summary.bytes))
end
"""


# The chart's nginx ends a compressed reply by closing, and wrk counts a read error for each such reply.
CLOSE_SCRIPT = """
response = function(status, headers)
    if headers["Connection"] == "close" then ended_by_close = (ended_by_close or 0) + 1 end
end
"""

# `wrk.format` would add a length to a body, so it makes only the head.
CHUNKED_SCRIPT = """
init = function()
    local size, count = %d, %d
    local chunk = string.format("%%x\\r\\n%%s\\r\\n", size, string.rep("x", size))
    wrk.headers["Transfer-Encoding"] = "chunked"
    local whole = wrk.format("POST") .. string.rep(chunk, count) .. "0\\r\\n\\r\\n"
    request = function() return whole end
end
"""


@dataclass(frozen=True)
class Job:
    port: int
    path: str
    #: For the generator's own files.
    folder: Path
    #: The time after which the generator ends by itself, pauses included.
    seconds: float

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.path}"


class Load(ABC):
    @abstractmethod
    def command(self, job: Job) -> list[str | Path]: ...

    @abstractmethod
    def outcome(self, job: Job, output: str) -> Outcome: ...

    def end(self, process: Process) -> None:
        """Called after the last turn, which is when a generator's own time is up. It reports only if left to exit."""
        process.popen.wait(PATIENCE_SECONDS + 10)


class Generator:
    """A load's process, which is running when it is made."""

    def __init__(self, load: Load, job: Job, process: Process) -> None:
        self._load, self._job, self._process = load, job, process
        self._resumed = time.monotonic()
        #: The time for which it has been let run.
        self.active_seconds = 0.0

    def pause(self) -> None:
        self._process.popen.send_signal(signal.SIGSTOP)
        self.active_seconds += time.monotonic() - self._resumed

    def resume(self) -> None:
        self._resumed = time.monotonic()
        self._process.popen.send_signal(signal.SIGCONT)

    def finish(self) -> Outcome:
        """It must be running, since a stopped process does not act on a signal or a timer."""
        self._load.end(self._process)
        self.active_seconds += time.monotonic() - self._resumed
        if self._process.popen.returncode:
            raise RuntimeError(f"the load on port {self._job.port} failed: {self._process.output()[-2000:]}")
        return self._load.outcome(self._job, self._process.output())


@contextlib.contextmanager
def generating(load: Load, job: Job) -> Iterator[Generator]:
    job.folder.mkdir()
    with Process(load.command(job), job.folder / "output") as process:
        yield Generator(load, job, process)


def _header_options(headers: Mapping[str, str]) -> list[str]:
    return [part for name, value in headers.items() for part in ("-H", f"{name}: {value}")]


@dataclass(frozen=True)
class Wrk(Load):
    """HTTP/1.1, as fast as it goes."""

    headers: Mapping[str, str] = field(default_factory=BROWSER.copy)
    connections: int = 64
    body: int = 0
    compressed: bool = False
    #: Sends the body in chunks of this size, and not with a length.
    chunk: int = 0

    def command(self, job: Job) -> list[str | Path]:
        script = job.folder / "wrk.lua"
        post = f'wrk.method = "POST"\nwrk.body = string.rep("x", {self.body})\n' if self.body else ""
        if self.chunk:
            post = CHUNKED_SCRIPT % (self.chunk, self.body // self.chunk)
        script.write_text(post + REPORT_SCRIPT + (CLOSE_SCRIPT if self.compressed else ""))
        # wrk takes only whole seconds, so it is interrupted, and its own limit is for when that never happens.
        limits = [f"-d{math.ceil(job.seconds) + 5}s", f"--timeout={PATIENCE_SECONDS}s"]
        return ["wrk", "-t1", f"-c{self.connections}", *limits, *_header_options(self.headers), "-s", script, job.url]

    def end(self, process: Process) -> None:
        process.popen.send_signal(signal.SIGINT)
        super().end(process)

    def outcome(self, job: Job, output: str) -> Outcome:
        return Outcome(*json.loads(output.splitlines()[-1]))


class H2load(Load):
    def outcome(self, job: Job, output: str) -> Outcome:
        found = re.search(r"(\d+) succeeded, (\d+) failed.*\((\d+)\) total", output, re.DOTALL)
        if found is None:
            raise RuntimeError(output)
        return Outcome(int(found[1]), int(found[2]), int(found[3]))


class Http2(H2load):
    def command(self, job: Job) -> list[str | Path]:
        return ["h2load", "-c8", "-m8", f"-D{round(job.seconds * 1000)}ms", *self.request(job), job.url]

    def request(self, job: Job) -> list[str]:
        return _header_options(BROWSER)


class Grpc(Http2):
    def request(self, job: Job) -> list[str]:
        message = job.folder / "message"
        message.write_bytes(b"\0" + (200).to_bytes(4) + b"m" * 200)
        return ["-d", str(message), *_header_options({"content-type": "application/grpc", "te": "trailers"})]


@dataclass(frozen=True)
class Paced(H2load):
    """100 timed requests a second on each connection. These start 3 ms apart, so that they do not send at once."""

    connections: int

    def command(self, job: Job) -> list[str | Path]:
        total = self.connections * math.ceil(100 * job.seconds)
        pace = [f"-c{self.connections}", "--rps=100", f"-n{total}", "-r1", "--rate-period=3ms"]
        return ["h2load", "--h1", *pace, "--log-file", job.folder / "times.tsv", *_header_options(BROWSER), job.url]

    def outcome(self, job: Job, output: str) -> Outcome:
        outcome = super().outcome(job, output)
        outcome.latencies = [int(line.split()[2]) for line in (job.folder / "times.tsv").read_text().splitlines()]
        return outcome


@dataclass(frozen=True)
class Python(Load):
    """One of the functions in clients.py."""

    client: Client

    def command(self, job: Job) -> list[str | Path]:
        arguments = [self.client.__name__, str(job.port), job.path, str(job.seconds)]
        return [sys.executable, "-m", "side_by_side.clients", *arguments]

    def outcome(self, job: Job, output: str) -> Outcome:
        return Outcome(**json.loads(output.splitlines()[-1]))
