import os
from pathlib import Path

import pytest
from harness.router import ROOT
from rig.namespace import Namespace
from rig.runtime import Runtime


def pytest_addoption(parser):
    default = ROOT / "tests/fixtures/nginx/runtime.conf"
    parser.addoption("--nginx-file", type=Path, default=default, help="the nginx file that the runtime's pod mounts")


def pytest_configure():
    if not os.environ.get("ROUTER_TEST_CLUSTER"):
        raise pytest.UsageError("start these tests with tests/cluster/run, which chooses the cluster")


def new_runtime(request):
    with Namespace() as namespace:
        yield Runtime(namespace, request.config.getoption("--nginx-file").read_text())


runtime = pytest.fixture(new_runtime, name="runtime")
shared_runtime = pytest.fixture(new_runtime, name="shared_runtime", scope="class")


@pytest.fixture
def report(record_property):
    """Takes tallies and other figures, for the table at the end of the run."""
    return lambda *figures: [record_property("figure", str(figure)) for figure in figures]


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("counts")
    for test in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        if test.when == "call" and test.user_properties:
            terminalreporter.line(test.nodeid.removeprefix("tests/cluster/"))
            for _, figure in test.user_properties:
                terminalreporter.line(f"    {figure}")
