import collections
from pathlib import Path

import pytest
from harness import network
from harness.fault_rig import Rig
from harness.side_by_side import SideBySide
from harness.spool_rig import SpoolRig


def pytest_addoption(parser):
    for option, what in [
        ("--nginx-files", "nginx files of the runtime"),
        ("--other-nginx-files", "nginx files of other projects"),
        ("--values-files", "Helm values files"),
    ]:
        parser.addoption(option, type=Path, action="append", default=[], help=f"a folder of further {what} to test")
    parser.addoption("--generated-files", type=int, default=300, help="how many nginx files to generate")
    parser.addoption("--first-generated-file", type=int, default=1, help="the number of the first, which is its seed")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Workers take whole files, in this order. A long file that started last would run on with the others idle."""
    long_files = {item.path for item in items if item.get_closest_marker("long")}
    sizes = collections.Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path not in long_files, -sizes[item.path]))


@pytest.fixture(scope="module", autouse=True)
def private_network():
    """Every test file gets a network of its own, in which only loopback exists."""
    network.enter()


@pytest.fixture
def rig(tmp_path):
    """DNS and counting upstreams, for the fault tests."""
    with Rig(tmp_path) as started:
        yield started


@pytest.fixture
def pair(tmp_path):
    """The router beside real nginx, for the fault tests that compare them."""
    with SideBySide(tmp_path) as started:
        yield started


@pytest.fixture
def spool_rig(tmp_path):
    """DNS and event sources, for the tests of the spool."""
    with SpoolRig(tmp_path) as started:
        yield started
