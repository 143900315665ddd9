"""What every test of the spool starts from: DNS, event sources that are down, and a router with a spool for them."""

import contextlib
import json
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.counting import PORT
from harness.fault_rig import ADMIN_PORT, APP, configuration
from harness.faulty_dns import FaultyDns
from harness.go_programs import GoUpstream
from harness.process import wait_for
from harness.router import Router, command
from harness.webhooks import Answer, EventSource, Sender

# For the tests that are not about the wait before the first webhook is stored, or about the pace of delivery.
HASTY = {"timeouts": {"refused": "200ms"}}
FAST = "5000/s"


class SpoolRig(contextlib.ExitStack):
    """Leaving its `with` block ends all that it has started."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        # The router makes the spool's folder, at the top of what would be its volume.
        self.volume = folder / "volume"
        self.volume.mkdir()
        self.spool = self.volume / "spool"
        self.dns = self.enter_context(FaultyDns({APP: ["127.0.1.1"]}))
        self.enter_context(GoUpstream("127.0.1.1", folder / "app.log"))
        self.github = self.event_source("github")

    def event_source(self, name: str, port: int = PORT) -> EventSource:
        source = EventSource(name, f"127.0.3.{len(self.dns.records)}", self.folder, port)
        self.dns.records[source.host] = [source.address]
        self.callback(source.stop)
        return source

    def router(
        self,
        host: str = "127.0.0.1",
        launcher: Sequence[str | Path] = (),
        settings: Mapping[str, Any] = HASTY,
        **spool: str,
    ) -> Router:
        """`spool` has keys of that section, and `settings` any others."""
        ports = {"listen": [f"{host}:8080"], "admin": f"{host}:{ADMIN_PORT}"}
        file = self.folder / f"router-{host}.yaml"
        file.write_text(configuration(**ports, shutdown={"delay": "0s"}, spool={"rate": FAST, **spool}, **settings))
        arguments: list[str | Path] = ["serve", "--config", file, "--spool", self.spool]
        router = self.enter_context(Router(*arguments, log=file.with_suffix(".log"), host=host, launcher=launcher))
        return router.wait_for_port(ADMIN_PORT, host)

    def sender(self, source: EventSource, **options: object) -> Sender:
        return self.enter_context(Sender(self.folder, source.path, **options))

    def send(self, source: EventSource, count: int = 1, **options: object) -> list[Answer]:
        return self.sender(source, count=count, **options).finish()

    def store(self, source: EventSource, count: int = 1, **options: object) -> list[Answer]:
        """Sends webhooks that must all be stored."""
        answers = self.send(source, count, **options)
        assert [answer for answer in answers if answer.status != 202] == []
        assert len(answers) == count
        return answers

    def listing(self, *options: str) -> Any:
        """What `spool list --json` prints."""
        done = command("spool", "list", "--json", "--spool", self.spool, *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def counts(self) -> dict[str, int]:
        """The number of webhooks in each state that has any."""
        return {state: count for state, count in self.listing("--limit=1")["counts"].items() if count}

    def listed(self, state: str) -> list[int]:
        """The numbers of the webhooks in that state."""
        return [int(webhook["delivery"]) for webhook in self.listing("--state", state, "--limit=0")["webhooks"]]

    def wait_until_delivered(self, seconds: float = 60) -> None:
        """Until nothing is left but what waits for an operator."""
        wait_for(lambda: not {"pending", "sending"} & self.counts().keys(), "the backlog's delivery", seconds)


def spool_status(host: str = "127.0.0.1") -> Any:
    """The spool's part of the status page's data."""
    with urllib.request.urlopen(f"http://{host}:{ADMIN_PORT}/status.json", timeout=20) as reply:
        return json.load(reply)["webhooks"]["spool"]
