"""The router's release binary."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.process import Process

ROOT = Path(__file__).resolve().parents[3]


def binary() -> str:
    return os.environ["TEST_BINARY"]


def command(*arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs a command that ends by itself, such as `check`."""
    return subprocess.run([binary(), *arguments], input=stdin, capture_output=True, text=True, timeout=60)


class Router(Process):
    """`internal-router ARGUMENTS`, once it accepts connections on `port`. A `launcher` must exec its arguments."""

    def __init__(
        self,
        *arguments: str | Path,
        log: Path,
        port: int = 8080,
        host: str = "127.0.0.1",
        env: Mapping[str, str] | None = None,
        launcher: Sequence[str | Path] = (),
    ) -> None:
        super().__init__([*launcher, binary(), *arguments], log, env)
        self.wait_for_port(port, host)
