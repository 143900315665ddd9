"""What `dev` does with fixed ports, addresses and host names. There is no DNS server in this network."""

import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import network
from harness.observed import ADMIN_PORT, SECRET, fetch
from harness.process import wait_for
from harness.router import Router, command
from websockets.sync.client import connect


def dev(folder, *options, **where):
    router = Router("dev", *options, log=folder / "dev.log", **where)
    wait_for(lambda: "argocd" in router.output(), "the table of routes")
    return router


@pytest.fixture
def router(tmp_path):
    with dev(tmp_path) as started:
        yield started


def line_with(router, text):
    return wait_for(lambda: next((line for line in router.output().splitlines() if text in line), None), text)


def listening_hosts():
    sockets = subprocess.run(["ss", "-Hltn"], capture_output=True, text=True, check=True).stdout.splitlines()
    return {line.split()[3].rpartition(":")[0] for line in sockets}


def status_page_port(router):
    return int(re.search(r"Status page +http://127\.0\.0\.1:(\d+)/", router.output())[1])


def test_the_banner_gives_the_routes_and_the_status_page(router):
    banner = router.output()
    assert re.search(r"Router +http://127\.0\.0\.1:8080", banner)
    for name, path in [("app-proxy", "/app-proxy"), ("workflows", "/workflows/"), ("events", "/webhooks/")]:
        assert re.search(rf"{name} +prefix {path}\S* +http://", banner)
    assert "<title>internal-router" in fetch("/", port=status_page_port(router)).text


def test_the_stand_ins_also_serve_other_sources(tmp_path):
    (tmp_path / "values.yaml").write_text("argo-workflows: {server: {secure: true}}")
    nginx = Path(__file__).parents[1] / "fixtures/nginx/runtime.conf"
    for source in [["--values", tmp_path / "values.yaml"], ["--nginx", nginx]]:
        with Router("dev", *source, log=tmp_path / "dev.log"):
            assert fetch("/workflows/x").json()["path"] == "/x"
            assert fetch("/webhooks/runtime/github/push", method="POST").json()["method"] == "POST"
            assert listening_hosts() == {"127.0.0.1", "[::1]"}


def test_each_request_gets_one_readable_line(router):
    fetch(f"/workflows/list?size=2KiB&token={SECRET}")
    refusal = fetch("/nowhere")
    served = (
        r"\d\d:\d\d:\d\d 200 +[\d.]+ ms  GET +/workflows/list\?size=2KiB&token=REDACTED  -> workflows at \S+, 2.0 KiB"
    )
    assert re.fullmatch(served, line_with(router, "/workflows/list"))
    assert line_with(router, "/nowhere").endswith(f"no route takes this path [{refusal.headers['x-request-id']}]")
    assert router.output().count(" GET ") == 2


def test_ports_are_on_loopback_in_both_families(router):
    assert listening_hosts() == {"127.0.0.1", "[::1]"}
    assert fetch("/app-proxy", host="::1").status == 200
    assert fetch("/healthz", host="::1", port=ADMIN_PORT).status == 200


def test_listen_opens_only_the_port_that_it_names(tmp_path):
    with dev(tmp_path, "--listen", "0.0.0.0:8000", port=8000):
        assert fetch("/app-proxy", host="127.0.0.9", port=8000).status == 200
        for port in (8080, ADMIN_PORT):
            with pytest.raises(ConnectionRefusedError):
                fetch("/", host="127.0.0.9", port=port)


@pytest.mark.parametrize(("host", "family"), [("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)])
def test_a_taken_port_is_named(host, family):
    with socket.create_server((host, 8080), family=family):
        done = command("dev")
    assert done.returncode == 1
    assert "8080" in done.stderr
    assert "already in use" in done.stderr


def test_the_status_page_moves_when_its_usual_port_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", ADMIN_PORT)), dev(tmp_path) as router:
        assert status_page_port(router) != ADMIN_PORT
        assert fetch("/status.json", port=status_page_port(router)).json()["routes"]


def test_ctrl_c_ends_it_even_with_a_stream_open(router):
    with connect("ws://127.0.0.1:8080/app-proxy/socket"):
        router.popen.send_signal(signal.SIGINT)
        assert router.popen.wait(10) == 0


def test_upstream_sends_one_route_to_the_developers_process(tmp_path):
    network.replace_file(Path("/etc/hosts"), "127.0.0.1 localhost\n::1 localhost\n127.0.0.7 my-laptop\n")
    options = ["--upstream", "app-proxy=http://my-laptop:3000", "--upstream", "webhooks=http://localhost:3001"]
    with dev(tmp_path, *options) as router:
        assert fetch("/app-proxy/early").status == 502
        assert "connection refused" in line_with(router, "/app-proxy/early")

        listen = ["--listen=127.0.0.7:3000", "--listen=127.0.0.1:3001"]
        with Router("stand-ins", *listen, log=tmp_path / "own.log", port=3001):
            assert fetch("/app-proxy/late").json()["headers"]["host"] == "my-laptop:3000"
            assert "at 127.0.0.7:3000" in line_with(router, "/app-proxy/late")
            assert fetch("/webhooks/runtime/github/push").json()["headers"]["host"] == "localhost:3001"
        assert fetch("/workflows/x").json()["standIn"]


def test_stand_ins_echo_websocket_messages(router):
    with connect("ws://127.0.0.1:8080/argocd/terminal") as websocket:
        for message in ["text", bytes(range(256)) * 1000]:
            websocket.send(message)
            assert websocket.recv(20) == message
        assert websocket.ping().wait(20)


def test_stand_ins_run_alone_as_in_a_pod(tmp_path):
    with Router("stand-ins", log=tmp_path / "log") as alone:
        assert fetch("/healthz", host="127.0.0.9").status == 200
        assert fetch("/any/path", host="::1").json()["path"] == "/any/path"
        assert alone.terminate() == 0


def test_the_inspector_is_off_when_other_machines_can_reach_its_port(tmp_path):
    with dev(tmp_path, "--admin", f":{ADMIN_PORT}") as router:
        assert re.search(r"Inspector +off", router.output())
        assert fetch("/inspector/requests", port=ADMIN_PORT).status == 404


@pytest.mark.parametrize(
    ("launcher", "http_port", "https_port"),
    [([], 80, 443), (["setpriv", "--bounding-set=-net_bind_service"], 8080, 8443)],
)
def test_an_nginx_files_listeners_move_to_loopback_and_to_ports_that_it_may_bind(
    tmp_path, launcher, http_port, https_port
):
    (tmp_path / "nginx.conf").write_text("""
        server { listen 80; listen [::]:80; location / { return 200 plain; } }
        server {
            listen 10.1.2.3:443 ssl;
            ssl_certificate /etc/tls/tls.crt;
            ssl_certificate_key /etc/tls/tls.key;
            location / { return 200 secure; }
        }""")
    options = ["--nginx", tmp_path / "nginx.conf", "--https", "--ca-dir", tmp_path]
    with Router("dev", *options, log=tmp_path / "dev.log", port=https_port, launcher=launcher):
        assert listening_hosts() == {"127.0.0.1", "[::1]"}
        assert fetch("/", port=http_port).text == "plain"
        curl = ["curl", "-sS", "--cacert", tmp_path / "ca.crt", f"https://localhost:{https_port}/"]
        assert subprocess.check_output(curl) == b"secure"
