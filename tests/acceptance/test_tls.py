"""TLS on listeners and to upstreams, against OpenSSL, curl and grpcurl, and `explain --probe`."""

import json
import socket
import ssl
import subprocess
from types import SimpleNamespace

import pytest
from harness.argocd import ArgoCd
from harness.argocd_grpc import grpcurl
from harness.argocd_setup import cluster_dns, request, trusting
from harness.certificates import issue
from harness.process import wait_for
from harness.router import Router, command

OPEN, REQUIRED, OPTIONAL, REDIRECTING = 8443, 8444, 8445, 8080
SERVERS = {"signed.runtime": "127.0.1.1", "mutual.runtime": "127.0.1.2", "down.runtime": "127.0.1.3"}


@pytest.fixture(scope="module")
def rig(tmp_path_factory, private_network):
    folder = tmp_path_factory.mktemp("tls")
    authority, other = issue(folder, "authority"), issue(folder, "other")
    names = {"first": "localhost", "exact": "cd.example.com", "wildcard": "*.apps.example.com"}
    certificates = [issue(folder, label, name, issuer=authority).setting for label, name in names.items()]
    client = issue(folder, "client", "client", issuer=authority)
    ca = str(authority.cert)

    def listener(port, **settings):
        return {"address": f":{port}", "tls": {"certificates": certificates, **settings}}

    upstreams = {
        "ca": ("https://signed", {"ca": ca}),
        "insecure": ("https://127.0.1.1", {"insecure": True}),
        "renamed": ("https://127.0.1.1", {"ca": ca, "serverName": "inner.example"}),
        "mutual": ("https://mutual", {"ca": ca, "clientCertificate": client.setting}),
        "system-roots": ("https://signed", {}),
        "other-ca": ("https://signed", {"ca": str(other.cert)}),
        "wrong-name": ("https://signed", {"ca": ca, "serverName": "wrong.example"}),
        "anonymous": ("https://mutual", {"ca": ca}),
        "down": ("http://down", {}),
        "absent": ("http://absent", {}),
    }
    routes = [
        {"name": name, "prefix": f"/{name}", "stripPrefix": True, "upstream": url, "tls": tls}
        for name, (url, tls) in upstreams.items()
    ]
    routes[0]["grpcPackages"] = ["application", "grpc.reflection"]
    listeners = [
        listener(OPEN),
        listener(REQUIRED, clientCa=ca),
        listener(OPTIONAL, clientCa=ca, clientCertOptional=True),
        {"address": f":{REDIRECTING}", "redirectToHttps": OPEN},
    ]
    config = folder / "router.yaml"
    config.write_text(json.dumps({"listen": listeners, "routes": routes}))
    server = issue(folder, "server", "signed", "mutual", "inner.example", issuer=authority)
    stranger = issue(folder, "stranger", "client", issuer=other)
    with (
        cluster_dns(folder, SERVERS),
        ArgoCd("127.0.1.1", tls=server) as signed,
        ArgoCd("127.0.1.2", tls=server, client_ca=authority),
        Router("serve", "--config", config, log=folder / "router.log") as router,
    ):
        clients = {"known": client, "stranger": stranger, "none": None}
        yield SimpleNamespace(authority=authority, clients=clients, config=config, signed=signed, router=router)


def status_of(rig, path, port=OPEN, client="none"):
    with request(path, port=port, tls=trusting(rig.authority, rig.clients[client])) as response:
        return response.status


def handshake(context, name):
    return context.wrap_socket(socket.create_connection(("127.0.0.1", OPEN), timeout=30), server_hostname=name)


@pytest.mark.parametrize(
    ("name", "label"),
    [("cd.example.com", "exact"), ("a.apps.example.com", "wildcard"), ("unknown.example", "first"), (None, "first")],
)
def test_the_server_name_picks_the_certificate(rig, name, label):
    context = trusting(rig.authority)
    context.check_hostname = label != "first"
    with handshake(context, name) as connection:
        assert connection.getpeercert()["subject"] == ((("commonName", label),),)


@pytest.mark.parametrize(("offered", "chosen"), [(["http/1.1", "h2"], "h2"), (["http/1.1"], "http/1.1")])
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_alpn_prefers_http2(rig, offered, chosen, version):
    context = trusting(rig.authority)
    context.maximum_version = version
    context.set_alpn_protocols(offered)
    with handshake(context, "localhost") as connection:
        assert connection.selected_alpn_protocol() == chosen


@pytest.mark.parametrize(("port", "client"), [(REQUIRED, "known"), (OPTIONAL, "known"), (OPTIONAL, "none")])
def test_clients_that_are_let_in(rig, port, client):
    assert status_of(rig, "/ca/", port, client) == 200


@pytest.mark.parametrize(("port", "client"), [(REQUIRED, "none"), (REQUIRED, "stranger"), (OPTIONAL, "stranger")])
def test_clients_that_are_turned_away(rig, port, client):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        status_of(rig, "/ca/", port, client)


def test_curl_follows_the_redirect_to_http2_over_tls(rig):
    url = f"http://localhost:{REDIRECTING}/ca/api/a%2Fb?c=d"
    options = ["--silent", "--noproxy", "*", "--location", "--cacert", rig.authority.cert, "--data", "kept"]
    curl = subprocess.run(
        ["curl", *options, "--write-out", "\n%{http_version} %{url_effective}", url], capture_output=True, timeout=30
    )
    body, summary = curl.stdout.decode().splitlines()
    assert summary == f"2 https://localhost:{OPEN}/ca/api/a%2Fb?c=d"
    assert [json.loads(body)[key] for key in ["method", "body", "proto"]] == ["POST", "kept", "https"]


def test_grpc_with_a_client_certificate(rig):
    client = rig.clients["known"]
    options = ["-cacert", rig.authority.cert, "-cert", client.cert, "-key", client.key]
    assert grpcurl(f"localhost:{REQUIRED}", "Get", *options).stdout.split() == ['"hello"']


@pytest.mark.parametrize("route", ["ca", "insecure", "renamed", "mutual"])
def test_upstreams_that_are_trusted(rig, route):
    assert status_of(rig, f"/{route}/") == 200
    if route == "renamed":
        assert "inner.example" in rig.signed.server_names


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("system-roots", ["tls_failed", "tls.ca", "tls.insecure"]),
        ("other-ca", ["tls_failed", "tls.ca", "tls.insecure"]),
        ("wrong-name", ["tls_failed", "wrong.example", "tls.serverName"]),
        ("anonymous", ["127.0.1.2:443"]),
    ],
)
def test_a_failed_handshake_is_502_and_the_log_says_why(rig, route, words):
    assert status_of(rig, f"/{route}/") == 502
    lines = wait_for(lambda: [it for it in rig.router.json_lines() if it.get("route") == route], "the log line")
    assert [word for word in words if word not in json.dumps(lines)] == []


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["/ca/"], 0, ["signed is 127.0.1.1", "127.0.1.1:443 accepts", "HTTP/1.1, certificate verified"]),
        (["/insecure/"], 0, ["certificate not verified"]),
        (["/application.A/Get", "-H", "Content-Type: application/grpc"], 0, ["HTTP/2, certificate verified"]),
        (["/other-ca/"], 1, ["127.0.1.1:443 accepts", "tls.ca"]),
        (["/down/"], 1, ["down is 127.0.1.3", "connection refused"]),
        (["/absent/"], 1, ["does not exist in DNS"]),
    ],
)
def test_explain_probes_step_by_step(rig, arguments, code, words):
    probe = command("explain", "--config", rig.config, "--probe", *arguments)
    assert [word for word in words if word not in probe.stdout] == [], probe.stdout + probe.stderr
    assert probe.returncode == code
