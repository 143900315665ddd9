"""Numbered, signed webhooks: the programs that send and verify them, and the count of what became of them."""

import collections
import itertools
import json
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.counting import PORT
from harness.go_programs import go_program
from harness.process import Process, wait_for

# No two senders share a number.
_first_numbers = itertools.count(0, 1_000_000)


@dataclass(frozen=True)
class Answer:
    """What a sender got. The fields are those of `answer` in go/sender/webhook.go."""

    number: int
    begun: float
    answered: float
    status: int
    text: str


@dataclass(frozen=True)
class Arrival:
    """What an event source got."""

    number: int
    target: str
    verified: bool


class Journal[T]:
    """A file of JSON lines that grows. Each line is parsed once, since the tests poll files of many thousands."""

    def __init__(self, file: Path, kind: type[T]) -> None:
        self.file, self.kind = file, kind
        self.entries: list[T] = []
        self.offset = 0
        file.touch()

    def read(self) -> list[T]:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            *complete, _ = file.read().split(b"\n")
        self.offset += sum(len(line) + 1 for line in complete)
        self.entries += [self.kind(**json.loads(line)) for line in complete]
        return self.entries


class Sender(Process):
    """`options` are the flags of go/sender."""

    def __init__(self, folder: Path, path: str, **options: object) -> None:
        first = next(_first_numbers)
        self.journal = Journal(folder / f"sender-{first}.log", Answer)
        flags = [f"-{name}={value}" for name, value in {"path": path, "first": first, **options}.items()]
        super().__init__([go_program("sender"), *flags], self.journal.file)

    def finish(self) -> list[Answer]:
        """Waits until it has sent its count."""
        assert self.popen.wait() == 0, self.output()[-2000:]
        return self.journal.read()

    def interrupt(self) -> list[Answer]:
        """Has it begin no more, and waits for the last answers."""
        self.popen.terminate()
        return self.finish()


class EventSource:
    """It is down until it is started, and its journal outlasts a restart."""

    def __init__(self, name: str, address: str, folder: Path, port: int = PORT) -> None:
        self.host = f"{name}-eventsource-svc.runtime.svc.cluster.local"
        # Escapes and the query must survive the store.
        self.path = f"/webhooks/runtime/{name}/a%2Fb?c=d%20e"
        self.address, self.port = address, port
        self.journal = Journal(folder / f"{name}.log", Arrival)
        self.process: Process | None = None

    def start(self, delay: str = "0s") -> None:
        options = [f"-listen={self.address}:{self.port}", f"-delay={delay}"]
        self.process = Process([go_program("eventsource"), *options], self.journal.file)
        self.process.wait_for_port(self.port, self.address)

    def stop(self) -> None:
        """It answers the webhooks that it has begun."""
        if self.process:
            self.process.terminate()
            self.process = None
            # The router's pooled connection grows too old for a POST, whether or not the router has seen it close.
            time.sleep(0.3)

    def arrived(self) -> list[int]:
        """The numbers so far, in their order of arrival."""
        return [arrival.number for arrival in self.journal.read()]

    def wait_for_arrivals(self, count: int, seconds: float = 60) -> None:
        wait_for(lambda: len(self.journal.read()) >= count, f"{count} webhooks at {self.host}", seconds)

    def assert_received(self, answers: Sequence[Answer], uncertain: Collection[int] = ()) -> None:
        """Each acknowledged webhook has arrived intact, unless it is `uncertain`. None came twice, or after a 503."""
        assert [it for it in self.journal.read() if not it.verified or it.target != self.path] == []
        times = collections.Counter(self.arrived())
        assert [number for number, count in times.items() if count > 1] == [], "these arrived twice"
        lost = [number for number in numbers(answers, 200, 202) if number not in times and number not in uncertain]
        assert lost == [], "these were acknowledged, and are lost"
        assert [number for number in numbers(answers, 503) if number in times] == [], "these were refused, and arrived"


def numbers(answers: Iterable[Answer], *statuses: int) -> list[int]:
    return [answer.number for answer in answers if answer.status in statuses]


def statuses(answers: Iterable[Answer]) -> dict[int, int]:
    """How many got each status."""
    return dict(collections.Counter(answer.status for answer in answers))


def slowest(answers: Iterable[Answer]) -> float:
    return max(answer.answered - answer.begun for answer in answers)
