"""Programs that a test starts, and ends again."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self


def wait_for[T](condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """The first true value of `condition`. An OSError counts as "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError):
            if value := condition():
                return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)


def accepts(host: str, port: int) -> bool:
    with socket.create_connection((host, port), timeout=1):
        return True


class Process:
    """A program in a process group of its own, with its output in `log`. Leaving the `with` block ends the group."""

    def __init__(self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        with log.open("ab") as output:
            self.popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def json_lines(self) -> list[dict[str, Any]]:
        """The complete JSON lines so far. The router writes access lines up to 100 ms late."""
        lines = self.output().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]

    def wait_for_port(self, port: int, host: str = "127.0.0.1") -> Self:
        try:
            wait_for(lambda: self.popen.poll() is not None or accepts(host, port), f"port {port}")
            if self.popen.poll() is not None:
                raise RuntimeError(f"{self.popen.args!r} exited: {self.output()[-2000:]}")
        except BaseException:
            self.stop()
            raise
        return self

    def terminate(self) -> int:
        """Sends SIGTERM, and gives the exit status."""
        self.popen.terminate()
        return self.popen.wait(20)

    def stop(self) -> None:
        if self.popen.returncode is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def resident_mib(self, field: str = "VmRSS", pid: int | None = None) -> float:
        """Resident memory now or, with the field `VmHWM`, at its peak. `pid` names a child to read instead."""
        lines = Path(f"/proc/{pid or self.popen.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.popen.pid}/fd"))
