"""The runtime's own pod stops and starts, with our image and with nginx."""

import pytest
from rig.tally import WHEN_THE_LAST_PROXY_STOPS
from rig.upstreams import PRE_STOP

pytestmark = pytest.mark.essential

DEPLOYMENTS = ["deployment/internal-router", "deployment/nginx"]


class Router:
    """The tests of both classes below."""

    @pytest.fixture(scope="class")
    @classmethod
    def proxies(cls, shared_runtime):
        shared_runtime.add_upstreams()
        return shared_runtime.add_drop_in(lifecycle=cls.lifecycle), shared_runtime.add_nginx(lifecycle=cls.lifecycle)

    @pytest.fixture
    def under_load(self, shared_runtime, proxies, report):
        """Does something to both proxies' pods, and gives the router's tally once those have been replaced."""

        def run(disturb):
            router, nginx = proxies
            with shared_runtime.load(router, nginx) as load:
                old = shared_runtime.pod_urls(router) + shared_runtime.pod_urls(nginx)
                disturb(shared_runtime.namespace, old)
                shared_runtime.await_closing(old)
                shared_runtime.namespace.await_rollout(*DEPLOYMENTS)
            ours = load.tally(router)
            report(ours, load.tally(nginx))
            return ours

        return run

    def test_rollout(self, under_load):
        under_load(lambda namespace, _: namespace.restart(*DEPLOYMENTS)).assert_loses_only(cuts_streams=True)

    def test_scale_to_zero_and_back(self, shared_runtime, under_load):
        def scale(namespace, old):
            namespace.scale(0, *DEPLOYMENTS)
            shared_runtime.await_closing(old)
            namespace.scale(1, *DEPLOYMENTS)

        tally = under_load(scale)
        assert tally.lost(), "the load has missed the outage"
        tally.assert_loses_only(WHEN_THE_LAST_PROXY_STOPS, cuts_streams=True)

    def test_killed_pod(self, under_load):
        tally = under_load(lambda namespace, _: namespace.kill(*namespace.pods("app in (internal-router,nginx)")))
        tally.assert_loses_only(WHEN_THE_LAST_PROXY_STOPS, cuts_streams=True)


class TestWithoutPreStop(Router):
    lifecycle = None


class TestWithPreStop(Router):
    lifecycle = PRE_STOP
