"""A real kube-apiserver and etcd on loopback. There is no kubelet, so nothing ever runs."""

import contextlib
import json
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import certificates
from harness.manifests import CHART, Object, Refused, output
from harness.process import Process, wait_for

# Kinds from other projects. Their definitions here accept any fields.
FOREIGN_KINDS = {
    "ServiceMonitor": "monitoring.coreos.com",
    "PrometheusRule": "monitoring.coreos.com",
    "Route": "route.openshift.io",
    "HTTPRoute": "gateway.networking.k8s.io",
}


class ApiServer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        own = ["--kubeconfig", str(self.kubeconfig), "--cache-dir", str(self.folder / "cache")]
        return output("kubectl", *own, *arguments, stdin=stdin)

    def apply(self, objects: list[Object], namespace: str = "default") -> str:
        """An unknown field is an error, and so is a warning, which is all that Pod Security gives a Deployment."""
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        strictly = ["--server-side", "--validate=strict", "--warnings-as-errors"]
        return self.kubectl("apply", *strictly, "--namespace", namespace, "--filename", "-", stdin=text)

    def restricted_namespace(self, name: str) -> str:
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ["enforce", "warn"]}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        # A controller would make this account.
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        self.apply([namespace, account], name)
        return name

    def names(self, kinds: str, namespace: str) -> list[str]:
        """Each as `kind/name`, with the kind's group if it has one."""
        return self.kubectl("get", kinds, "--namespace", namespace, "--output=name").split()

    def install(self, release: str, namespace: str, *options: str | Path, chart: Path = CHART) -> str:
        target: list[str | Path] = ["--kubeconfig", self.kubeconfig, "--namespace", namespace]
        return output("helm", "upgrade", "--install", release, chart, *target, *options)

    def controllers(self, *names: str) -> Process:
        """These controllers of the real kube-controller-manager."""
        options = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        command = ["kube-controller-manager", *options, f"--controllers={','.join(names)}"]
        return Process(command, self.folder / "controllers.log")

    def is_ready(self) -> bool:
        with contextlib.suppress(Refused, subprocess.TimeoutExpired):
            return self.kubectl("get", "--raw", "/readyz") == "ok"
        return False


@contextlib.contextmanager
def running(folder: Path) -> Iterator[ApiServer]:
    """A dual-stack cluster that knows the foreign kinds."""
    server, token = ApiServer(folder), secrets.token_hex()
    pair = certificates.issue(folder, "apiserver", "127.0.0.1")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server.kubeconfig.write_text(json.dumps(_kubeconfig(pair.cert, token)))
    flags = {
        "etcd-servers": "http://127.0.0.1:2379",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        # The default one refuses to advertise loopback.
        "endpoint-reconciler-type": "none",
        "tls-cert-file": pair.cert,
        "tls-private-key-file": pair.key,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "https://127.0.0.1:6443",
        "service-account-key-file": pair.cert,
        "service-account-signing-key-file": pair.key,
        "service-cluster-ip-range": "10.96.0.0/16,fd00:96::/112",
    }
    etcd: list[str | Path] = ["etcd", "--data-dir", folder / "etcd", "--unsafe-no-fsync"]
    apiserver = ["kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())]
    with (
        Process(etcd, folder / "etcd.log").wait_for_port(2379),
        Process(apiserver, folder / "apiserver.log").wait_for_port(6443),
    ):
        wait_for(server.is_ready, "kube-apiserver", 120)
        server.apply([_definition(kind, group) for kind, group in FOREIGN_KINDS.items()])
        wait_for(lambda: _discovers_foreign_kinds(server), "the foreign kinds", 60)
        yield server


def _discovers_foreign_kinds(server: ApiServer) -> bool:
    with contextlib.suppress(Refused):
        return set(FOREIGN_KINDS) <= set(server.kubectl("api-resources").split())
    return False


def _kubeconfig(authority: Path, token: str) -> Object:
    cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": str(authority)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }


def _definition(kind: str, group: str) -> Object:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    # Groups under k8s.io must have this annotation.
    annotations = {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": annotations},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
