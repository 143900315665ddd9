"""The steps of a release, against a registry on loopback and with a key made for the test."""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import ssl
import tarfile
import tomllib
import urllib.request
import zipfile
from pathlib import Path

import pytest
from harness import certificates
from harness.manifests import Refused, output
from harness.process import Process
from harness.router import ROOT

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
NAME = f"internal-router-{VERSION}"
REGISTRY = "127.0.0.1:5000"
# GitHub allows the capitals, and a registry does not.
REPOSITORY = f"{REGISTRY}/Some-Team/Router"
USER, PASSWORD = "publisher", "only for this test"
LINUX = {"amd64": "x86_64-unknown-linux-gnu", "arm64": "aarch64-unknown-linux-gnu"}
WINDOWS = "x86_64-pc-windows-msvc"
NOTICES = "THIRD-PARTY-NOTICES.txt"


class Release:
    """The scripts run no binary, so each target's is a line of text by which it can be told from the others."""

    def __init__(self, folder):
        self.folder = folder
        self.dist = folder / "dist"
        self.authority = certificates.issue(folder, "authority")
        self.env = {
            "DIST_DIR": self.dist,
            "SSL_CERT_FILE": self.authority.cert,
            "REGISTRY_USERNAME": USER,
            "REGISTRY_PASSWORD": PASSWORD,
            "SIGNING_KEY": folder / "ours.key",
            "COSIGN_PASSWORD": "",
            "SOURCE_URL": "https://git.example.com/router",
        }

    def run(self, *command, **env):
        return output("env", *(f"{name}={value}" for name, value in (self.env | env).items()), *command)

    def step(self, script, *arguments, **env):
        return self.run(ROOT / "scripts/release" / script, *arguments, **env)

    def pack(self, target, contents, **env):
        (self.folder / "binary").write_bytes(contents)
        self.step("pack", self.folder / "binary", target, **env)

    def verify(self, key="ours", **env):
        self.step("verify", REPOSITORY, f"--key={self.folder}/{key}.pub", "--insecure-ignore-tlog", **env)

    def start_registry(self):
        pair = certificates.issue(self.folder, "registry", "127.0.0.1", issuer=self.authority)
        # The registry hashes the password again for every request, so the cost is the lowest.
        hashed = output("caddy", "hash-password", "--bcrypt-cost=4", "--plaintext", PASSWORD)
        (self.folder / "users").write_text(f"{USER}:{hashed}")
        settings = {
            "version": "0.1",
            "storage": {"inmemory": {}},
            "auth": {"htpasswd": {"realm": "test", "path": str(self.folder / "users")}},
            "http": {"addr": REGISTRY, "tls": {"certificate": str(pair.cert), "key": str(pair.key)}},
        }
        (self.folder / "registry.yaml").write_text(json.dumps(settings))
        command = ["docker-registry", "serve", self.folder / "registry.yaml"]
        return Process(command, self.folder / "registry.log").wait_for_port(5000)

    def pull(self, path):
        headers = {
            "Authorization": f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}",
            "Accept": "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json",
        }
        request = urllib.request.Request(f"https://{REGISTRY}/v2/some-team/router/{path}", headers=headers)
        return urllib.request.urlopen(request, context=ssl.create_default_context(cafile=self.authority.cert)).read()


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("release"))
    for key in ["ours", "theirs"]:
        release.run("cosign", "generate-key-pair", f"--output-key-prefix={release.folder}/{key}")
    for target in [*LINUX.values(), WINDOWS]:
        release.pack(target, f"for {target}".encode())
    with release.start_registry():
        release.step("publish", REPOSITORY)
        yield release


def test_a_release_verifies_with_its_own_key_alone(release):
    release.verify()
    with pytest.raises(Refused, match="signature"):
        release.verify("theirs")


def test_a_changed_archive_does_not_verify(release, tmp_path):
    shutil.copytree(release.dist, tmp_path / "dist")
    release.pack(WINDOWS, b"something else", DIST_DIR=tmp_path / "dist")
    with pytest.raises(Refused, match=f"{WINDOWS}.zip: FAILED"):
        release.verify(DIST_DIR=tmp_path / "dist")


def test_each_architecture_has_its_own_binary_and_a_signature_where_admission_controllers_look(release):
    index = release.pull(f"manifests/{VERSION}")
    digests = [f"sha256:{hashlib.sha256(index).hexdigest()}"]
    assert f"{REPOSITORY.lower()}@{digests[0]}" in (release.dist / f"{NAME}.digests.txt").read_text().split()

    binaries = {}
    for entry in json.loads(index)["manifests"]:
        digests.append(entry["digest"])
        manifest = json.loads(release.pull(f"manifests/{entry['digest']}"))
        labels = json.loads(release.pull(f"blobs/{manifest['config']['digest']}"))["config"]["Labels"]
        assert labels["org.opencontainers.image.source"] == release.env["SOURCE_URL"]
        with tarfile.open(fileobj=io.BytesIO(release.pull(f"blobs/{manifest['layers'][-1]['digest']}"))) as layer:
            notices = gzip.decompress(layer.extractfile(f"usr/share/doc/internal-router/{NOTICES}.gz").read()).decode()
            assert LINUX[entry["platform"]["architecture"]] in notices and "GNU LESSER GENERAL PUBLIC" in notices
            binary = layer.getmember("usr/local/bin/internal-router")
            binaries[entry["platform"]["architecture"]] = (
                layer.extractfile(binary).read().decode(),
                binary.mode & 0o777,
            )
    assert binaries == {architecture: (f"for {target}", 0o755) for architecture, target in LINUX.items()}
    assert {f"{digest.replace(':', '-')}.sig" for digest in digests} <= set(
        json.loads(release.pull("tags/list"))["tags"]
    )


def test_the_checksums_cover_every_file(release):
    listed = {line.split()[1] for line in (release.dist / "SHA256SUMS").read_text().splitlines()}
    assert {file.name for file in release.dist.iterdir()} == listed | {"SHA256SUMS", "SHA256SUMS.sigstore.json"}
    with zipfile.ZipFile(release.dist / f"{NAME}-{WINDOWS}.zip") as archive:
        assert archive.read(f"{NAME}-{WINDOWS}/internal-router.exe") == f"for {WINDOWS}".encode()


def test_the_sbom_lists_what_is_linked_and_not_what_tests_use(release):
    crates = {package["name"] for package in json.loads((release.dist / f"{NAME}.spdx.json").read_text())["packages"]}
    assert {"hyper", "rustls", "aws-lc-sys", "procfs", "windows-sys"} <= crates
    assert not {"criterion", "proptest", "serde_derive"} & crates


def test_an_archive_has_the_notices_of_what_is_linked_into_its_own_binary(release):
    with zipfile.ZipFile(release.dist / f"{NAME}-{WINDOWS}.zip") as archive:
        notices = archive.read(f"{NAME}-{WINDOWS}/{NOTICES}").decode()
    crates = set(re.findall(r"(?m)^(\S+) v\d\S*, \w", notices))
    assert {"hyper", "rustls", "windows-sys"} <= crates and not {"procfs", "criterion", "serde_derive"} & crates
    # These are the words of a crate, and of a C library within one.
    assert re.search(r"Copyright .* Sean McArthur", notices) and "For Zstandard software" in notices


def test_an_image_of_25_mb_is_not_published(release, tmp_path):
    release.pack(LINUX["amd64"], bytes(25_000_000), DIST_DIR=tmp_path)
    with pytest.raises(Refused, match="must stay under 25000000"):
        release.step("publish", REPOSITORY, DIST_DIR=tmp_path)


@pytest.fixture
def checkout(tmp_path):
    """What the scripts read of a checkout, with a changelog that is ready for the release."""
    for folder in ["scripts", "deploy"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "Cargo.toml", tmp_path)
    sections = ["## Unreleased", "", f"## {VERSION}", "See [limits](docs/limits.md#memory).", "## 0.0.1", "Old."]
    (tmp_path / "CHANGELOG.md").write_text("\n".join(sections))
    return tmp_path


def test_a_tag_must_match_the_crate_the_chart_and_the_changelog(checkout):
    notes = checkout / "scripts/release/notes"
    with pytest.raises(Refused, match=r"Cargo\.toml has version"):
        output(notes, "v999.0.0")
    for changelog, reason in [
        ("## 0.0.1\nOld.\n", "has nothing under"),
        (f"## Unreleased\nNewer.\n## {VERSION}\nNew.\n", "still has changes"),
    ]:
        (checkout / "CHANGELOG.md").write_text(changelog)
        with pytest.raises(Refused, match=reason):
            output(notes, f"v{VERSION}")
    (checkout / "deploy/helm/internal-router/Chart.yaml").write_text(f"version: {VERSION}\nappVersion: 0.0.1\n")
    with pytest.raises(Refused, match="appVersion"):
        output(notes, f"v{VERSION}")


def test_the_announcement_has_the_versions_notes_and_every_file(release, checkout):
    # This `gh` prints its arguments and the notes, where the real one would send them to GitHub.
    gh = checkout / "gh"
    gh.write_text('#!/bin/sh\nfor it; do echo "$it"; case "$it" in *.md) cat "$it"; esac; done\n')
    gh.chmod(0o755)
    printed = release.run(checkout / "scripts/release/announce", PATH=f"{checkout}:{os.environ['PATH']}").splitlines()
    assert printed[:3] == ["release", "create", f"v{VERSION}"]
    assert f"See [limits](https://git.example.com/router/blob/v{VERSION}/docs/limits.md#memory)." in printed
    assert "Old." not in printed
    assert {Path(line) for line in printed} >= set(release.dist.iterdir())


def test_the_workflows_compile_with_the_dockerfiles_rust():
    text = "".join(file.read_text() for file in [ROOT / "Dockerfile", *(ROOT / ".github/workflows").iterdir()])
    assert len(set(re.findall(r"(?:rust:|RUSTUP_TOOLCHAIN: )([\d.]+)", text))) == 1
