"""A mounted ConfigMap and Secret change under load."""

import shutil
import signal
import socket
import ssl
import time
import urllib.request

import pytest
from harness import certificates
from harness.fault_rig import ROUTES, configuration, metric
from harness.numbered_load import Load
from harness.process import wait_for
from harness.router import Router

SECURE = ("127.0.0.1", 8443)
DAMAGE = [
    {"router.yaml": "routes: [unclosed"},
    {"router.yaml": "routs: []"},
    {"router.yaml": "routes: [{name: bad, regex: '(', upstream: 'http://app'}]"},
    {"tls.crt": "not a certificate"},
    {"tls.key": ""},
]


class Volume:
    """Files as the kubelet mounts them: links into `..data`, itself a link that is swapped for each update."""

    def __init__(self, folder):
        self.folder = folder / "volume"
        self.folder.mkdir()
        self.authority = certificates.issue(folder, "authority")
        self.tls = ssl.create_default_context(cafile=self.authority.cert)
        self.issue_certificate()
        self.update(0)
        for name in ["router.yaml", "tls.crt", "tls.key"]:
            (self.folder / name).symlink_to(f"..data/{name}")

    def issue_certificate(self):
        self.pair = certificates.issue(self.folder.parent, "router", SECURE[0], issuer=self.authority)

    def update(self, generation, damage=None, marked=True):
        """Unless `marked` is off, the router answers `/generation` with that number once it has the update."""
        certificate = {"cert": str(self.folder / "tls.crt"), "key": str(self.folder / "tls.key")}
        listen = ["127.0.0.1:8080", {"address": "{}:{}".format(*SECURE), "tls": {"certificates": [certificate]}}]
        marker = {
            "name": "generation",
            "exact": "/generation",
            "respond": {"status": 200, "body": str(generation * marked)},
        }
        files = {
            "router.yaml": configuration(listen=listen, routes=[*ROUTES, marker]),
            "tls.crt": self.pair.cert.read_text(),
            "tls.key": self.pair.key.read_text(),
        }
        data = self.folder / f"..{generation}"
        data.mkdir()
        for name, text in (files | (damage or {})).items():
            (data / name).write_text(text)
        (self.folder / "..data_tmp").symlink_to(data.name)
        (self.folder / "..data_tmp").replace(self.folder / "..data")
        if generation:
            shutil.rmtree(self.folder / f"..{generation - 1}")


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path)


@pytest.fixture
def router(rig, volume):
    return rig.enter_context(Router("serve", "--config", volume.folder / "router.yaml", log=rig.folder / "log"))


def generation_in_use():
    with urllib.request.urlopen("http://127.0.0.1:8080/generation", timeout=20) as reply:
        return int(reply.read())


@pytest.mark.long
def test_100_reloads_some_of_them_broken(rig, volume, router):
    waits, broken = [], 0
    with Load(rig.deliveries, address=SECURE, tls=volume.tls) as load:
        for generation in range(1, 101):
            damage = DAMAGE[broken % len(DAMAGE)] if generation % 7 == 0 else None
            volume.update(generation, damage)
            started = time.monotonic()
            if generation % 3 == 0:
                router.popen.send_signal(signal.SIGHUP)
            if damage:
                broken += 1
                wait_for(lambda: metric("config_valid") == 0, f"the refusal of {damage}")
                assert generation_in_use() == generation - 1
            else:
                wait_for(lambda wanted=generation: generation_in_use() == wanted, f"generation {generation}")
                wait_for(lambda: metric("config_valid") == 1, "the metric to recover")
            if generation % 3:
                waits.append(time.monotonic() - started)

    title = f"100 reloads, {broken} broken, {len(waits)} without a signal and noticed within {max(waits):.1f} s"
    load.tally(title).assert_flawless()
    assert "a restart would fail" in router.output()


def test_certificate_rotation(rig, volume, router):
    def serves_newest_certificate():
        with volume.tls.wrap_socket(socket.create_connection(SECURE, 20), server_hostname=SECURE[0]) as connection:
            return connection.getpeercert(binary_form=True) == ssl.PEM_cert_to_DER_cert(volume.pair.cert.read_text())

    with Load(rig.deliveries, address=SECURE, tls=volume.tls) as load:
        volume.issue_certificate()
        assert not serves_newest_certificate()
        volume.update(1, marked=False)
        wait_for(serves_newest_certificate, "the new certificate")
    load.tally("certificate rotation").assert_flawless()
