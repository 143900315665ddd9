"""The spool's disk fills or turns read-only, and its store is damaged."""

import contextlib
import errno
import os
import resource
import shutil
import sqlite3
import subprocess

import pytest
from harness.fault_rig import metric
from harness.observed import fetch
from harness.process import wait_for
from harness.router import command
from harness.spool_rig import spool_status
from harness.webhooks import numbers, statuses

MIB = 1 << 20


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


@pytest.fixture
def small_disk(spool_rig):
    """The volume becomes a file system of 40 MiB, far less than the spool may take."""
    mount("-t", "tmpfs", "-o", "size=40m", "tmpfs", spool_rig.volume)
    yield
    subprocess.run(["umount", "--recursive", "--lazy", spool_rig.volume], check=True)


def fill(file):
    with file.open("wb", buffering=0) as ballast, pytest.raises(OSError) as refusal:
        while True:
            ballast.write(bytes(4096))
    assert refusal.value.errno == errno.ENOSPC


def assert_other_traffic_flows(spool_rig):
    well = spool_rig.event_source("gitlab")
    well.start()
    answers = spool_rig.send(well, 20)
    assert statuses(answers) == {200: 20}
    well.assert_received(answers)
    assert [fetch(path).status for path in ["/app/1", "/healthz", "/readyz"]] == [200] * 3


def send_until_stored(spool_rig):
    answers = []

    def is_stored():
        answers.extend(spool_rig.send(spool_rig.github, size=20_000))
        return answers[-1].status == 202

    wait_for(is_stored, "the spool to recover", 60)
    assert statuses(answers).keys() <= {202, 503}
    return answers


def assert_all_are_delivered(spool_rig, answers):
    spool_rig.github.start()
    spool_rig.github.wait_for_arrivals(len(numbers(answers, 202)))
    spool_rig.wait_until_delivered()
    spool_rig.github.assert_received(answers)
    assert spool_rig.counts() == {}
    wait_for(lambda: metric("spool_available") == 1, "the spool to be available")


@pytest.mark.usefixtures("small_disk")
class TestDisk:
    def test_something_else_fills_it(self, spool_rig):
        source = spool_rig.github
        spool_rig.router()
        answers = spool_rig.store(source, 10)

        fill(spool_rig.volume / "ballast")
        # The store's files may have room within them for small ones, which must then arrive like any other.
        refused = spool_rig.send(source, 5, size=10 * MIB)
        small = spool_rig.send(source, 600, senders=50, size=20_000)
        # A refusal may cut a large upload, which gives the status 0.
        assert statuses(refused).keys() <= {0, 503}
        assert statuses(small).keys() - {202} == {503}
        assert_other_traffic_flows(spool_rig)
        lost = f'webhooks_lost_total{{route="events",source="{source.host}:{source.port}"}}'
        wait_for(lambda: metric(lost) == len(numbers(refused + small, 0, 503)), "each refusal to count as lost")

        (spool_rig.volume / "ballast").unlink()
        assert_all_are_delivered(spool_rig, answers + refused + small + send_until_stored(spool_rig))

    def test_the_spool_itself_fills_it_and_delivery_makes_room(self, spool_rig):
        spool_rig.router()
        answers = spool_rig.send(spool_rig.github, 2500, senders=10, size=20_000)
        assert statuses(answers).keys() == {202, 503}
        assert_all_are_delivered(spool_rig, answers)

        spool_rig.github.stop()
        spool_rig.store(spool_rig.github, 100, senders=10, size=20_000)

    def test_it_is_read_only_when_the_router_starts(self, spool_rig):
        router = spool_rig.router()
        answers = spool_rig.store(spool_rig.github, 10)
        router.stop()

        mount("-o", "remount,ro", spool_rig.volume)
        spool_rig.router()
        refused = spool_rig.send(spool_rig.github, 10, senders=10)
        assert statuses(refused) == {503: 10}
        assert (metric("spool_available"), bool(spool_status()["error"])) == (0, True)
        assert_other_traffic_flows(spool_rig)

        mount("-o", "remount,rw", spool_rig.volume)
        assert_all_are_delivered(spool_rig, answers + refused + send_until_stored(spool_rig))

    def test_it_turns_read_only_under_a_running_router(self, spool_rig):
        # Only a failing device makes the kernel do this to a file system with open files. So a read-only mount refuses
        # the files that the router opens anew, and a size limit of zero refuses each write to those that it holds.
        # The limit must not kill the router with its signal, nor reach its log.
        launcher = ["bash", "-c", 'trap "" XFSZ && exec "$@" > >(cat) 2>&1', "launcher"]
        source, router = spool_rig.github, spool_rig.router(launcher=launcher)
        answers = spool_rig.store(source, 10)

        mount("--bind", "-o", "ro", spool_rig.volume, spool_rig.volume)
        limits = resource.prlimit(router.popen.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(router.popen.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        refused = spool_rig.send(source, 10, senders=10)
        assert statuses(refused) == {503: 10}
        wait_for(lambda: metric("spool_available") == 0 and spool_status()["error"], "the failure to be reported")
        assert_other_traffic_flows(spool_rig)

        resource.prlimit(router.popen.pid, resource.RLIMIT_FSIZE, limits)
        mount("-o", "remount,bind,rw", spool_rig.volume)
        assert_all_are_delivered(spool_rig, answers + refused + send_until_stored(spool_rig))


def overwrite(store, start, length):
    with store.open("r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * length)


def set_a_later_format(store):
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.execute("PRAGMA user_version = 1000")


def replace_with_another_database(store):
    store.unlink()
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.execute("CREATE TABLE recipes (name TEXT)")


DAMAGE = {
    "header-overwritten": lambda store: overwrite(store, 0, 100),
    "contents-overwritten": lambda store: overwrite(store, 4096, store.stat().st_size - 4096),
    "cut-in-half": lambda store: os.truncate(store, store.stat().st_size // 2),
    "later-format": set_a_later_format,
    "another-database": replace_with_another_database,
}


def leave_a_store(spool_rig):
    """Gives the file, with all of its webhooks in it and none in its journal, and their answers."""
    router = spool_rig.router()
    answers = spool_rig.store(spool_rig.github, 50, size=20_000)
    assert router.terminate() == 0
    store = spool_rig.spool / "spool.db"
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    router.log.unlink()
    return store, answers


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_reported_and_left_alone_while_traffic_flows(spool_rig, tmp_path, damage):
    store, answers = leave_a_store(spool_rig)
    backup = shutil.copy(store, tmp_path / "backup.db")
    DAMAGE[damage](store)
    damaged = store.read_bytes()
    explanation = "a later release" if damage == "later-format" else "is damaged"

    listing = command("spool", "list", "--spool", spool_rig.spool)
    assert (listing.returncode, listing.stdout) == (1, "")
    assert explanation in listing.stderr

    router = spool_rig.router()
    refused = spool_rig.send(spool_rig.github)
    assert statuses(refused) == {503: 1}
    assert_other_traffic_flows(spool_rig)
    assert metric("spool_available") == 0
    assert explanation in spool_status()["error"]
    assert router.terminate() == 0
    [error] = [line for line in router.json_lines() if line["level"] == "ERROR"]
    assert (error["folder"], explanation in error["error"]) == (str(spool_rig.spool), True)
    assert store.read_bytes() == damaged

    shutil.copy(backup, store)
    spool_rig.router()
    assert_all_are_delivered(spool_rig, answers + refused)


def test_a_webhook_whose_stored_body_has_changed_is_kept_and_holds_up_no_other(spool_rig):
    store, answers = leave_a_store(spool_rig)
    victim = answers[25].number
    overwrite(store, store.read_bytes().index(b"%012d" % victim), 12)

    spool_rig.github.start()
    spool_rig.router()
    spool_rig.wait_until_delivered()
    assert [it.number for it in spool_rig.github.journal.read() if it.verified] == [
        number for number in numbers(answers, 202) if number != victim
    ]
    assert spool_rig.listed("failed") == [victim]
