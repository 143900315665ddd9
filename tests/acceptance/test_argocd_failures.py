"""What clients and operators see when Argo CD is down, dies, or is reached on the wrong port."""

import subprocess

import grpc
import pytest
from harness.argocd import ArgoCd
from harness.argocd_grpc import grpcurl, method
from harness.argocd_setup import SERVER, request, serve_values
from harness.certificates import issue
from harness.process import wait_for
from harness.router import Router


@pytest.mark.parametrize("kind", ["rootpath", "tls"])
def test_unavailable_from_the_death_of_the_upstream_until_its_return(tmp_path, kind):
    with serve_values(tmp_path, kind) as setup, setup.channel() as channel:
        watch = method(channel, "Watch")("apps", timeout=60)
        assert next(watch) == "apps"
        setup.argocd.kill()
        with pytest.raises(grpc.RpcError):
            next(watch)
        assert watch.code() == grpc.StatusCode.UNAVAILABLE

        error = method(channel, "Get").future("down", timeout=30).exception()
        assert (error.code(), error.details()) == (
            grpc.StatusCode.UNAVAILABLE,
            "connection refused by the upstream; no pod is ready, or nothing listens on its port",
        )
        assert "Unavailable" in setup.grpcurl("Get", "down").stderr
        with setup.request("/") as page:
            assert page.status == 502

        with ArgoCd(SERVER, "/argocd", issue(tmp_path, "restarted", "localhost") if setup.tls else None):
            assert method(channel, "Get")("back", timeout=30) == "back"


def test_the_redirect_loop_is_explained_once(tmp_path):
    with (
        ArgoCd(SERVER, "/argocd", issue(tmp_path, "argocd", "localhost")),
        Router("serve", f"--argocd=http://{SERVER}/argocd", log=tmp_path / "router.log") as router,
    ):
        for _ in range(3):
            with request("/argocd/", {"Host": "cd.example.com"}) as response:
                assert (response.status, response.getheader("Location")) == (307, "https://cd.example.com/argocd/")
        wait_for(lambda: sum(line.get("status") == 307 for line in router.json_lines()) == 3, "the access lines")
        wait_for(lambda: "server.insecure" in router.output(), "the advice")
        assert router.output().count("server.insecure") == 1


def test_the_advised_options_end_the_loop(tmp_path):
    options = [f"--argocd=https://{SERVER}/argocd", "--argocd-insecure"]
    with (
        ArgoCd(SERVER, "/argocd", issue(tmp_path, "argocd", "localhost")),
        Router("serve", *options, log=tmp_path / "router.log"),
        request("/argocd/") as response,
    ):
        assert response.status == 200


def test_the_stand_in_takes_http2_for_grpc_alone():
    """So a router that sent anything else over HTTP/2 would fail the other tests, as it would fail with Argo CD."""
    with ArgoCd(SERVER) as argocd:
        assert grpcurl(f"{SERVER}:80", "Get", "-plaintext").stdout.split() == ['"hello"']
        curl = ["curl", "--silent", "--noproxy", "*", "--http2-prior-knowledge", f"http://{SERVER}/"]
        assert subprocess.run(curl, capture_output=True, timeout=30).returncode != 0
        assert set(argocd.connections) == {"grpc", "refused"}
