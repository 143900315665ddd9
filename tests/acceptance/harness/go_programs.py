"""The programs in tests/acceptance/go, which tests/acceptance/run builds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.counting import PORT
from harness.process import Process


def go_program(name: str) -> Path:
    return Path(os.environ["TEST_GO_PROGRAMS"]) / name


class GoUpstream(Process):
    """A net/http server that answers numbered requests as `CountingUpstream` does. A `launcher` must exec it."""

    def __init__(
        self, address: str, log: Path, *, port: int = PORT, idle_timeout: float = 0, launcher: Sequence[str] = ()
    ) -> None:
        self.address = address
        options = [f"-listen={address}:{port}", f"-idle-timeout={idle_timeout}s"]
        super().__init__([*launcher, go_program("upstream"), *options], log)
        self.wait_for_port(port, address)

    def received(self) -> list[dict[str, Any]]:
        """The requests so far, with the fields of `record` in go/upstream/echo.go."""
        return self.json_lines()


class Relay(Process):
    """Passes the connections to `port`, on any address, on to `upstream`, with a round trip of 2 ms."""

    def __init__(self, port: int, upstream: str, log: Path) -> None:
        super().__init__([go_program("relay"), f"-listen=:{port}", f"-upstream={upstream}:{PORT}"], log)
        self.wait_for_port(port)
