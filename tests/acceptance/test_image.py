"""The Dockerfile's final stage, built around the tested binary and run as the gitops-runtime chart runs it."""

import gzip
import json
import platform
import re
import shutil
import tempfile
import tomllib
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from harness import certificates, network
from harness.coredns import CoreDns
from harness.manifests import Refused, output
from harness.pod import BINARY, CA_ROOTS, copy_image_files
from harness.process import Process, wait_for
from harness.router import ROOT, Router, binary

IMAGE = "localhost/internal-router"
ARBITRARY_UID = 1000680000
DNS, SERVICES = "127.0.0.10", "127.0.0.20"
# The host's network is this file's private one. podman's default limits are more than some machines allow.
RUN = ["run", "--network=host", "--ulimit=nofile=4096:4096", "--ulimit=nproc=1024:1024", "--pull=never"]
RUN_CONFINED = [
    *RUN,
    *["--read-only", "--read-only-tmpfs=false", "--cap-drop=all", "--security-opt=no-new-privileges"],
    *[f"--user={ARBITRARY_UID}:0", "--cpus=1", "--memory=256m"],
]


class Engine:
    """buildah and podman, with all of their state in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self.storage = ["--storage-driver=vfs", f"--root={folder}/root", f"--runroot={folder}/run"]
        self.podman_command = ["podman", *self.storage, f"--tmpdir={folder}/tmp", f"--network-config-dir={folder}/net"]
        self.podman_command += ["--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]

    def build(self, *arguments):
        return output("buildah", *self.storage, "build", "--isolation=chroot", "--pull-never", *arguments, ROOT)

    def podman(self, *arguments):
        return output(*self.podman_command, *arguments)

    def inspect(self, name):
        return json.loads(self.podman("inspect", name))[0]


@pytest.fixture(scope="module")
def engine():
    # Not pytest's folder, since podman takes no runroot of more than 50 characters.
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(Path(folder))
        copy_image_files(engine.folder / "build/image")
        notices = engine.folder / "build/image/usr/share/doc/internal-router/THIRD-PARTY-NOTICES.txt.gz"
        notices.parent.mkdir(parents=True)
        text = output(ROOT / "scripts/licence-notices", f"{platform.machine()}-unknown-linux-gnu")
        notices.write_bytes(gzip.compress(text.encode()))
        engine.build(f"--build-context=build={folder}/build", "--tag", IMAGE)
        try:
            yield engine
        finally:
            engine.podman("rm", "--all", "--force", "--time=0")
            engine.podman("rmi", "--all", "--force")


def get(path, port=8080):
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30)
    except urllib.error.HTTPError as reply:
        return reply


def test_the_image_is_under_25_mb(engine):
    assert Path(binary()).stat().st_size < engine.inspect(IMAGE)["Size"] < 25_000_000


def test_the_image_serves_on_8080_as_a_numeric_user(engine):
    config = engine.inspect(IMAGE)["Config"]
    assert re.fullmatch(r"[1-9]\d*:\d+", config["User"])
    assert (list(config["ExposedPorts"]), config["Cmd"]) == (["8080/tcp"], ["serve"])
    assert engine.podman(*RUN, "--rm", IMAGE, "check").startswith("ok: built-in")


def test_the_build_context_has_all_that_the_compiler_reads(engine, tmp_path):
    """The build stage needs a base image, so only its COPY instructions are run here."""
    copies = re.findall(r"(?m)^COPY (?!--from).*$", (ROOT / "Dockerfile").read_text())
    (tmp_path / "Dockerfile").write_text("\n".join(["FROM scratch", *copies]))
    engine.build("--file", tmp_path / "Dockerfile", "--output", tmp_path / "context")

    sources = list((ROOT / "src").rglob("*.rs"))
    includes = r'include_(?:str|bytes)!\("([^"]+)"'
    embedded = [(file.parent / name).resolve() for file in sources for name in re.findall(includes, file.read_text())]
    needed = [file.relative_to(ROOT) for file in sources + embedded]
    needed += [".cargo/config.toml", "Cargo.lock", "scripts/build-static", "scripts/licence-notices"]
    assert [path for path in needed if not (tmp_path / "context" / path).is_file()] == []


def test_the_build_stage_takes_only_the_benchmarks_out_of_the_manifest():
    [script] = re.findall(r"(?m)^RUN sed -i '(.*)' Cargo.toml$", (ROOT / "Dockerfile").read_text())
    manifest = tomllib.loads((ROOT / "Cargo.toml").read_text())
    for kind in ["bench", "example"]:
        manifest.pop(kind, None)
    assert tomllib.loads(output("sed", script, ROOT / "Cargo.toml")) == manifest


def test_https_upstreams_are_verified_against_the_roots_in_the_image(engine, tmp_path):
    authority = certificates.issue(tmp_path, "authority")
    pair = certificates.issue(tmp_path, "upstream", "127.0.0.1", issuer=authority)
    listener = {"address": "127.0.0.1:8443", "tls": {"certificates": [pair.setting]}}
    probe = [IMAGE, "explain", "--probe", "--argocd=https://127.0.0.1:8443/argocd", "/argocd"]
    with Router("serve", "--overrides", json.dumps({"listen": [listener]}), log=tmp_path / "upstream.log", port=8443):
        with pytest.raises(Refused, match=r"(?i)issuer"):
            engine.podman(*RUN_CONFINED, "--rm", *probe)
        trusting = f"--volume={authority.cert}:/{CA_ROOTS}:ro"
        assert "FAILED" not in engine.podman(*RUN_CONFINED, "--rm", trusting, *probe)


@pytest.fixture
def runtime(tmp_path):
    """The cluster's DNS, and stand-ins for the services in the nginx file."""
    names = ["cap-app-proxy", "argo-server", "github-eventsource-svc"]
    records = {f"{name}.runtime.svc.cluster.local": [SERVICES] for name in names}
    network.set_resolv_conf(DNS)
    listen = ",".join(f"{SERVICES}:{port}" for port in [3017, 2746, 80])
    with (
        CoreDns(tmp_path / "dns", [DNS], records | {"kube-dns.kube-system.svc.cluster.local": [DNS]}),
        Router("stand-ins", "--listen", listen, log=tmp_path / "stand-ins.log", host=SERVICES, port=80),
    ):
        yield


def test_a_confined_container_routes_by_the_charts_file_and_drains(engine, runtime, tmp_path):
    templates = tmp_path / "templates"
    templates.mkdir()
    shutil.copy(ROOT / "tests/fixtures/nginx/runtime.conf", templates / "default.conf.template")
    engine.podman(*RUN_CONFINED, "--detach", "--name=router", f"--volume={templates}:/etc/nginx/templates:ro", IMAGE)
    wait_for(lambda: get("/readyz").status == 200, "the container", 60)

    status = Path(f"/proc/{engine.inspect('router')['State']['Pid']}/status").read_text()
    assert re.search(rf"Uid:\s+{ARBITRARY_UID}\s", status) and re.search(r"CapBnd:\s+0+\n", status)
    assert re.search(r"workers\W+1\b", wait_for(lambda: engine.podman("logs", "router"), "the first log line"))

    paths = {
        "/app-proxy/a": "/app-proxy/a",
        "/workflows/a": "/a",
        "/webhooks/runtime/github": "/webhooks/runtime/github",
    }
    assert {path: json.load(get(path))["path"] for path in paths} == paths
    explanation = engine.podman("exec", "router", Path(BINARY).name, "explain", "--probe", "/workflows/")
    assert f"{SERVICES}:2746" in explanation

    # The stream outlasts the 5 s in which the router still accepts.
    stream = get("/workflows/logs?events=8&interval=1s")
    with Process([*engine.podman_command, "stop", "--time=30", "router"], tmp_path / "stop.log") as stopping:
        wait_for(lambda: get("/readyz").status == 503, "the drain")
        assert get("/app-proxy/late").status == 200
        assert stream.read().count(b"data: ") == 8
        assert stopping.popen.wait(60) == 0
    assert engine.inspect("router")["State"]["ExitCode"] == 0
    assert '"GET /app-proxy/late HTTP/1.1" 200' in engine.podman("logs", "router")
