"""Every upstream of a runtime stops and starts, behind the drop-in and behind the chart's nginx."""

import time

import pytest
from rig.namespace import eventually
from rig.tally import PROMISED_WAIT, WHEN_AN_UPSTREAM_STOPS, Fate
from rig.upstreams import ARGO_CD, GITHUB, USUAL, service

UPSTREAMS = [*USUAL, ARGO_CD]
DEPLOYMENTS = [upstream.deployment for upstream in UPSTREAMS]
PODS = f"app in ({','.join(upstream.name for upstream in UPSTREAMS)})"


@pytest.mark.essential
class Upstreams:
    """The tests of both classes below."""

    @pytest.fixture(scope="class")
    @classmethod
    def proxies(cls, shared_runtime):
        shared_runtime.add_upstreams(UPSTREAMS, pre_stop=cls.pre_stop)
        return shared_runtime.add_drop_in(
            env={"ROUTER_ARGOCD": "http://argo-cd-server/argocd"}
        ), shared_runtime.add_nginx()

    @pytest.fixture
    def under_load(self, shared_runtime, proxies, report):
        """Does something to the upstreams' pods, and gives the router's tally once those have been replaced."""

        def run(disturb, times=1):
            namespace, (router, nginx) = shared_runtime.namespace, proxies
            with shared_runtime.load(router, flows=shared_runtime.flows(nginx, USUAL)) as load:
                for _ in range(times):
                    old = namespace.pods(PODS)
                    disturb(namespace, old)
                    namespace.await_deletion(*old)
                    namespace.await_rollout(*DEPLOYMENTS)
                    load.settle(router)
            ours = load.tally(router)
            report(load.tally(router, USUAL), load.tally(nginx), f"to Argo CD, {load.tally(router, [ARGO_CD])}")
            assert len(ours.cut_streams) >= 2, "the upstreams that held the streams have not stopped"
            return ours

        return run

    def test_rollout(self, under_load):
        tally = under_load(lambda namespace, _: namespace.restart(*DEPLOYMENTS), times=self.rollouts)
        # With a pause before it stops, a pod has left its Service in time, and so cuts nothing.
        tally.assert_loses_only([Fate.DECLINED] if self.pre_stop else WHEN_AN_UPSTREAM_STOPS, cuts_streams=True)

    def test_scale_to_zero_and_back(self, under_load):
        def scale(namespace, old):
            namespace.scale(0, *DEPLOYMENTS)
            namespace.await_deletion(*old)
            namespace.scale(1, *DEPLOYMENTS)

        under_load(scale).assert_loses_only(WHEN_AN_UPSTREAM_STOPS, cuts_streams=True)

    def test_killed_pod(self, under_load):
        tally = under_load(lambda namespace, old: namespace.kill(*old))
        tally.assert_loses_only(WHEN_AN_UPSTREAM_STOPS, cuts_streams=True)


class TestWithoutPreStop(Upstreams):
    pre_stop, rollouts = False, 3


class TestWithPreStop(Upstreams):
    pre_stop, rollouts = True, 1


def test_a_crashed_upstream(runtime, report):
    """Its container starts again in the same pod, which refuses connections meanwhile."""
    runtime.add_upstreams()
    router, nginx = runtime.add_drop_in(), runtime.add_nginx()

    def have_restarted():
        pods = runtime.namespace.get("pods", "--selector", PODS)["items"]
        return all(pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods)

    with runtime.load(router, nginx) as load:
        assert [runtime.driver.fetch(f"http://{address}/crash")[0] for address in runtime.addresses.values()] == [
            200
        ] * 3
        eventually(have_restarted, "the containers to start again")
    tally = load.tally(router)
    report(tally, load.tally(nginx))
    tally.assert_loses_only(WHEN_AN_UPSTREAM_STOPS, cuts_streams=True)


def test_a_long_outage_is_called_one(runtime, report):
    """kube-proxy refuses one connection a second, and is silent to the others. Those wait for a pod, as in nginx."""
    runtime.add_upstreams()
    router, nginx = runtime.add_drop_in(), runtime.add_nginx()
    deployments = [upstream.deployment for upstream in USUAL]
    with runtime.load(router, nginx) as load:
        old = runtime.namespace.pods(PODS)
        runtime.namespace.scale(0, *deployments)
        runtime.namespace.await_deletion(*old)
        time.sleep(4 * PROMISED_WAIT)
        runtime.namespace.scale(1, *deployments)
    tally, of_nginx = load.tally(router), load.tally(nginx)
    report(tally, of_nginx)
    tally.assert_loses_only(WHEN_AN_UPSTREAM_STOPS, cuts_streams=True)
    failed = tally.having(Fate.OUTAGE)
    assert {tally.cause(sent) for sent in failed} == {"connection_refused"}
    assert len(tally.lost()) <= len(of_nginx.lost())
    assert len(tally.having(Fate.DELIVERED)) >= len(of_nginx.having(Fate.DELIVERED))
    assert all(sent.ended - sent.begun >= PROMISED_WAIT for sent in failed if sent.upstream == GITHUB.name)


def test_a_rollout_behind_a_headless_service(runtime, report):
    """The router then sees each pod, so the old ones must outlast CoreDNS's answer, as the manual says."""
    namespace = runtime.namespace
    runtime.add_upstreams([ARGO_CD])
    [container] = namespace.get(ARGO_CD.deployment)["spec"]["template"]["spec"]["containers"]
    pause = {"name": container["name"], "lifecycle": {"preStop": {"sleep": {"seconds": 35}}}}
    spec = {"terminationGracePeriodSeconds": 45, "containers": [pause]}
    first = namespace.pods(PODS)
    namespace.patch(ARGO_CD.deployment, {"spec": {"template": {"spec": spec}}})
    namespace.await_deletion(*first)
    namespace.scale(2, ARGO_CD.deployment)
    namespace.apply(
        service("pods", {"clusterIP": "None", "selector": {"app": ARGO_CD.name}, "ports": [{"port": 8080}]})
    )
    namespace.await_rollout(ARGO_CD.deployment)
    router = runtime.add_drop_in(env={"ROUTER_ARGOCD": "http://pods:8080/argocd"})
    with runtime.load(router) as load:
        old = namespace.pods(PODS)
        namespace.restart(ARGO_CD.deployment)
        namespace.await_deletion(*old)
    tally = load.tally(router)
    report(tally)
    tally.assert_loses_only([Fate.CUT])
