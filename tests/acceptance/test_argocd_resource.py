"""`--argocd-resource`, served in front of one stand-in for each `ArgoCD` resource."""

import contextlib
import json

import pytest
from harness.argocd import ArgoCd
from harness.argocd_grpc import grpcurl
from harness.argocd_setup import FIXTURES, cluster_dns, request
from harness.certificates import issue
from harness.router import Router

ADDRESSES = {"early": "127.0.1.1", "edge": "127.0.1.2", "reencrypt": "127.0.1.3", "passthrough": "127.0.1.4"}
VIA_HTTPS = {"X-Forwarded-Proto": "https"}
BOOLEAN_FORM, OBJECT_FORM = 8080, 8081


@pytest.fixture(scope="module", autouse=True)
def servers(tmp_path_factory, private_network):
    """The source is the built-in one, whose own Argo CD route has no server here."""
    folder = tmp_path_factory.mktemp("resource")
    own = issue(folder, "argocd", "localhost")
    settings = {"reencrypt": {"tls": own, "rootpath": "/argocd"}, "passthrough": {"tls": own}}
    with contextlib.ExitStack() as stack:
        stack.enter_context(cluster_dns(folder, {f"{name}-server.gitops": ip for name, ip in ADDRESSES.items()}))
        for port, form in [(BOOLEAN_FORM, "boolean"), (OBJECT_FORM, "object")]:
            options = ["--listen", f":{port}", "--argocd-resource", FIXTURES / f"operator/{form}-form.yaml"]
            stack.enter_context(Router("serve", *options, log=folder / f"{form}.log", port=port))
        yield {name: stack.enter_context(ArgoCd(ip, **settings.get(name, {}))) for name, ip in ADDRESSES.items()}


@pytest.mark.parametrize(
    ("port", "host", "path", "name"),
    [
        (BOOLEAN_FORM, "early.example.com", "/api/version", "early"),
        (OBJECT_FORM, "edge.example.com", "/api/version", "edge"),
        (OBJECT_FORM, "reencrypt.example.com:8081", "/argocd/api/version", "reencrypt"),
        (OBJECT_FORM, "passthrough", "/api/version", "passthrough"),
    ],
)
def test_each_host_reaches_its_own_server(port, host, path, name):
    with request(path, {"Host": host, **VIA_HTTPS}, port=port) as response:
        arrived = json.load(response)
    assert (arrived["server"], arrived["host"], arrived["target"]) == (ADDRESSES[name], host, path)


@pytest.mark.parametrize(
    ("port", "host", "name"),
    [
        (BOOLEAN_FORM, "early-grpc", "early"),
        (OBJECT_FORM, "grpc.example.com", "reencrypt"),
        (OBJECT_FORM, "reencrypt.example.com", "reencrypt"),
    ],
)
def test_native_grpc_reaches_the_server_of_its_host(servers, port, host, name):
    called = grpcurl(f"127.0.0.1:{port}", "Get", "-plaintext", "-authority", host)
    assert called.stdout.split() == ['"hello"'], called.stderr
    assert servers[name].connections["grpc"] > 0
