"""Every upstream of a runtime stops and starts, behind the drop-in and behind the chart's nginx."""

import pytest
from rig.tally import WHEN_AN_UPSTREAM_STOPS, Fate
from rig.upstreams import ARGO_CD, USUAL

pytestmark = pytest.mark.essential

UPSTREAMS = [*USUAL, ARGO_CD]
DEPLOYMENTS = [upstream.deployment for upstream in UPSTREAMS]
PODS = f"app in ({','.join(upstream.name for upstream in UPSTREAMS)})"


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
            report(ours, load.tally(nginx))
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
