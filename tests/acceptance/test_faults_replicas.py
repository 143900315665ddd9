"""Of three addresses behind one name, one or all are sick. HAProxy meets the same fault, for comparison."""

import contextlib
import http.client
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.counting import PORT
from harness.fault_rig import APP, ROUTES, metric
from harness.haproxy import HaProxy
from harness.numbered_load import PATIENCE, send_numbered
from harness.process import wait_for

ROUTER_PORT, HAPROXY_PORT = 8080, 7000
REQUESTS, INTERVAL, GIVE_UP_ON_A_HANG = 300, 0.02, 1
SICKNESSES = ["answers 503", "hangs"]
CHECKED_ROUTES = [{**ROUTES[0], "healthCheck": {"path": "/healthz", "interval": "1s"}}]
HAPROXY_CHECK = """
    option httpchk GET /healthz
    default-server check inter 1s
"""


@pytest.fixture
def replicas(rig):
    return [rig.app, rig.upstream("127.0.1.2", APP), rig.upstream("127.0.1.3", APP)]


def start_haproxy(rig, replicas, options=""):
    servers = "\n".join(f"server {replica.address} {replica.address}:{PORT}" for replica in replicas)
    sections = f"listen app\nmode http\nbind 127.0.0.1:{HAPROXY_PORT}\n{options}\n{servers}"
    return rig.enter_context(HaProxy(rig.folder, sections, HAPROXY_PORT))


def send_all(port, patience):
    """The requests keep their pace whatever becomes of the earlier ones, as those of separate clients do.

    After a pause of the machine they do not catch up, since a burst would reach a sick replica before any had failed.
    """

    def send(number):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=patience)) as connection:
            return send_numbered(connection, ["GET", "POST"][number % 2], "/app")

    sending = []
    with ThreadPoolExecutor(REQUESTS) as threads:
        for number in range(REQUESTS):
            sending.append(threads.submit(send, number))
            time.sleep(INTERVAL)
    return [request.result() for request in sending]


def compare(rig, title, sickness):
    """The failures of the router's clients, and of HAProxy's."""
    patience = GIVE_UP_ON_A_HANG if sickness == "hangs" else PATIENCE
    with ThreadPoolExecutor() as threads:
        both = list(threads.map(send_all, [ROUTER_PORT, HAPROXY_PORT], [patience] * 2))
    # A client that has given up on a healthy replica says only that the machine is busy.
    healthy = {delivery.number for delivery in rig.deliveries} if sickness == "hangs" else set()
    ours, theirs = ([it.error for it in sent if it.error and it.number not in healthy] for sent in both)
    print(f"\n{title}: of {REQUESTS} requests, {len(ours)} failed through the router and {len(theirs)} through HAProxy")
    return ours, theirs


def addresses_down():
    return metric(f'upstream_addresses{{route="app",upstream="app:{PORT}",state="down"}}')


@pytest.mark.parametrize("sickness", SICKNESSES)
def test_one_is_set_aside_with_no_setting(rig, replicas, sickness):
    rig.router()
    start_haproxy(rig, replicas)
    replicas[1].sickness = sickness
    ours, theirs = compare(rig, f"one replica {sickness}, no setting", sickness)
    assert len(ours) <= 10
    assert len(theirs) >= REQUESTS // 3, "plain turns must meet the sickness, or this test proves nothing"


@pytest.mark.parametrize("sickness", SICKNESSES)
@pytest.mark.long
def test_none_fail_once_a_health_check_has_noticed(rig, replicas, sickness):
    rig.router(routes=CHECKED_ROUTES)
    haproxy = start_haproxy(rig, replicas, HAPROXY_CHECK)
    replicas[1].sickness = sickness
    wait_for(lambda: addresses_down() == 1, "the router's check to notice")
    wait_for(lambda: "is DOWN" in haproxy.output(), "HAProxy's check to notice")
    ours, _ = compare(rig, f"one replica {sickness}, with a health check", sickness)
    assert ours == []

    replicas[1].sickness = None
    wait_for(lambda: addresses_down() == 0, "the router's check to see the recovery")


@pytest.mark.parametrize("checked", [False, True], ids=["no setting", "health check"])
def test_when_all_are_sick_clients_get_their_replies(rig, replicas, checked):
    rig.router(routes=CHECKED_ROUTES if checked else ROUTES)
    haproxy = start_haproxy(rig, replicas, HAPROXY_CHECK if checked else "")
    for replica in replicas:
        replica.sickness = "answers 503"
    if checked:
        wait_for(lambda: addresses_down() >= 2, "the router's check to notice")
        wait_for(lambda: "no server available" in haproxy.output(), "HAProxy's check to notice")
    title = f"all replicas answer 503, {'with a health check' if checked else 'no setting'}"
    ours, theirs = compare(rig, title, "answers 503")

    own_replies = {f"503 b'{replica.address} is sick'" for replica in replicas}
    passed_on = [sum(error in own_replies for error in errors) for errors in (ours, theirs)]
    print("the replicas' own replies: {} from the router and {} from HAProxy".format(*passed_on))
    assert passed_on[0] == REQUESTS
