"""The files in config/examples that promise more than routes, served as they are."""

import json
import socket
import ssl
import subprocess

import pytest
from harness.argocd import ArgoCd
from harness.argocd_grpc import grpcurl
from harness.argocd_setup import SERVER, cluster_dns, request, trusting
from harness.certificates import issue
from harness.router import ROOT, Router

EXAMPLES = ROOT / "config/examples"


@pytest.fixture(scope="module")
def authority(tmp_path_factory, private_network):
    return issue(tmp_path_factory.mktemp("authority"), "authority")


@pytest.fixture
def example(tmp_path, authority):
    """Gives a copy of an example, whose /etc/internal-router is a folder with certificates in it."""
    for name in ["ca/ca.crt", "argocd/ca.crt", "service-ca/service-ca.crt"]:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).symlink_to(authority.cert)
    for name in ["tls", "client"]:
        (tmp_path / name).mkdir()
        issue(tmp_path / name, "tls", "localhost", issuer=authority)

    def copy(name):
        path = tmp_path / name
        path.write_text((EXAMPLES / name).read_text().replace("/etc/internal-router", str(tmp_path)))
        return path

    return copy


def test_zero_trust_has_no_plaintext_on_either_side(tmp_path, authority, example):
    client = issue(tmp_path, "user", "user", issuer=authority)
    server = issue(tmp_path, "server", "argocd-server", issuer=authority)
    with (
        cluster_dns(tmp_path, {"argocd-server.runtime": SERVER}),
        ArgoCd(SERVER, "/argocd", server, client_ca=authority) as argocd,
        Router("serve", "--config", example("zero-trust.yaml"), log=tmp_path / "router.log", port=8443) as router,
    ):
        with request("/argocd/api/version", port=8443, tls=trusting(authority, client)) as response:
            assert json.load(response)["proto"] == "https"
        options = ["-cacert", authority.cert, "-cert", client.cert, "-key", client.key]
        assert grpcurl("localhost:8443", "Get", *options).stdout.split() == ['"hello"']
        assert set(argocd.connections) == {"http", "grpc"}

        with pytest.raises((ssl.SSLError, ConnectionError)), request("/argocd/", port=8443, tls=trusting(authority)):
            pass
        with socket.create_connection(("127.0.0.1", 8443), timeout=30) as plain:
            plain.sendall(b"GET /argocd/ HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert not plain.recv(100).startswith(b"HTTP/1.1 200")
        listening = subprocess.check_output(["ss", "--listening", "--tcp", "--numeric", "--processes"], text=True)
        own = [line.split()[3] for line in listening.splitlines() if f"pid={router.popen.pid}," in line]
        assert {address.rsplit(":", 1)[1] for address in own} == {"8443"}


def test_the_sidecar_fronts_an_application_on_8080(tmp_path, example):
    application = ["--listen", "127.0.0.1:8080", "--overrides", "routes: [{name: app, prefix: /, respond: {body: hi}}]"]
    with (
        Router("serve", *application, log=tmp_path / "application.log"),
        Router("serve", "--config", example("sidecar.yaml"), log=tmp_path / "router.log", port=8000) as sidecar,
    ):
        sidecar.wait_for_port(9090)
        with request("/", port=8000) as page, request("/metrics", port=8000) as denied:
            assert (page.read(), denied.status) == (b"hi", 403)
        with request("/readyz", port=9090) as probe:
            assert probe.status == 200
        assert sidecar.terminate() == 0
