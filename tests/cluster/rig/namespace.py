"""A namespace of a test's own, in the cluster that tests/cluster/run has put into $KUBECONFIG."""

import contextlib
import json
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from harness.manifests import Object, Refused, output

PATIENCE_SECONDS = 110
WAIT = f"--timeout={PATIENCE_SECONDS}s"


def eventually[T](condition: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS) -> T:
    """The first true value of `condition`. It asks seldom, since each question starts a kubectl."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.5)
    return value


def in_url(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Namespace:
    """Leaving the `with` block deletes it."""

    def __init__(self) -> None:
        self.name = f"router-test-{secrets.token_hex(4)}"

    def __enter__(self) -> Self:
        self.kubectl("create", "namespace", self.name)
        # No pod is admitted before its service account exists.
        self.kubectl("wait", "--for=create", "serviceaccount/default", WAIT)
        return self

    def __exit__(self, *_: object) -> None:
        self.kubectl("delete", "namespace", self.name, "--wait=false")

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return output("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def install(self, release: str, chart: Path, values: Object, *options: str) -> None:
        """Installs or upgrades, and does not wait for the pods."""
        command: list[str | Path] = ["helm", "upgrade", "--install", "--namespace", self.name, release, chart]
        output(*command, *options, "--values=-", stdin=json.dumps(values))

    def apply(self, *objects: Object) -> None:
        self.kubectl("apply", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def patch(self, name: str, change: Object, *options: str) -> None:
        self.kubectl("patch", name, "--patch", json.dumps(change), *options)

    def get(self, *what: str) -> Any:
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def address(self, service: str) -> str:
        """The Service's address and first port, as a URL has them."""
        spec = self.get(f"service/{service}")["spec"]
        return in_url(spec["clusterIP"], spec["ports"][0]["port"])

    def pods(self, selector: str) -> list[str]:
        """Their names, in the form `pod/NAME`. Those that are being deleted are left out."""
        found = (pod["metadata"] for pod in self.get("pods", "--selector", selector)["items"])
        return [f"pod/{pod['name']}" for pod in found if "deletionTimestamp" not in pod]

    def await_rollout(self, *workloads: str) -> None:
        with self.described_on_failure():
            self.kubectl("rollout", "status", *workloads, WAIT)

    def await_deletion(self, *pods: str) -> None:
        with self.described_on_failure():
            self.kubectl("wait", "--for=delete", *pods, WAIT)

    def restart(self, *workloads: str) -> None:
        """Returns when the new pods are ready. The old ones may still be stopping."""
        self.kubectl("rollout", "restart", *workloads)
        self.await_rollout(*workloads)

    def scale(self, replicas: int, *workloads: str) -> None:
        self.kubectl("scale", f"--replicas={replicas}", *workloads)

    def kill(self, *pods: str) -> None:
        """The pods leave the API at once, and the kubelet gives their processes no more than two seconds."""
        self.kubectl("delete", *pods, "--force", "--grace-period=0")

    def exec(self, pod: str, *arguments: str) -> str:
        """Runs a command of the router's in one of its pods."""
        return self.kubectl("exec", pod, "--container=internal-router", "--", "internal-router", *arguments)

    def logs(self, selector: str) -> str:
        return self.kubectl("logs", "--selector", selector, "--tail=-1", "--ignore-errors")

    @contextlib.contextmanager
    def described_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            error.add_note(self.kubectl("get", "pods") + self.kubectl("events", "--types=Warning"))
            raise
