"""The nginx files of other projects, through real nginx and through the router, with requests made from their paths."""

from harness.exchange import exchange
from harness.foreign_cluster import ForeignCluster
from harness.nginx_differences import compare_all
from harness.router import ROOT

GATEWAY = ROOT / "tests/fixtures/nginx-others/gateway.conf"


def pytest_generate_tests(metafunc):
    files = [GATEWAY]
    for folder in metafunc.config.getoption("--other-nginx-files"):
        found = sorted(path.resolve() for path in folder.iterdir() if path.is_file())
        assert found, f"{folder} has no files"
        files += found
    metafunc.parametrize("file", files, ids=lambda path: path.name)


def test_the_router_does_what_nginx_does(file, tmp_path):
    cluster = ForeignCluster(tmp_path, file)
    requests = cluster.requests()
    with cluster.running():
        nginx, router = cluster.through_both(cluster.file, lambda _: [exchange(cluster, it) for it in requests])
    assert any(outcome.upstreams for outcome in nginx), "nginx reached none of the recorded Services"
    compare_all(requests, nginx, router)
