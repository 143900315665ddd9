"""docs/runtime.md, followed from nginx to deploy/finished-runtime-values.yaml, behind an Ingress and the tunnel."""

import json
import re
import shutil
import subprocess
import urllib.request

import pytest
from harness.manifests import DEPLOY, output
from rig.browser import Browser
from rig.entrance import HOST, add_ingress_controller, add_tunnel
from rig.guide import RELEASE, Guide
from rig.load import Flow
from rig.namespace import eventually
from rig.sign_in import PROVIDER, PROVIDER_URL, add_oauth2_proxy
from rig.upstreams import APP_PROXY, ARGO_CD, GITHUB, USUAL, event_source, service

VALUES = "finished-runtime-values.yaml"
SITE = f"https://{HOST}"
FLOODED = event_source("flooded")
STOPPED = event_source("stopped")
# What the page promises each event source.
BURST, RATE = 200, 50


def pod_address(runtime, name):
    [pod] = runtime.namespace.pods(f"app={name}")
    return runtime.namespace.get(pod)["status"]["podIP"]


def await_nginx_leaving(runtime, router):
    """kube-proxy goes on sending connections to nginx's pod for a while after that has gone."""
    namespace = runtime.namespace

    def endpoints():
        slices = namespace.get("endpointslices", f"--selector=kubernetes.io/service-name={router.name}")["items"]
        return [f"pod/{endpoint['targetRef']['name']}" for it in slices for endpoint in it["endpoints"] or []]

    eventually(lambda: endpoints() == namespace.pods(router.selector), "nginx to leave the Service")
    # It takes changes in their order, so it has taken that one when a later Service works.
    namespace.apply(service("later", {"selector": {"app": router.name}, "ports": [{"port": 8080}]}))
    runtime.await_answer(f"http://{namespace.address('later')}/healthz")


def webhooks(runtime, entrance, source, **options):
    return Flow(entrance, source.name, "POST", source.prefix.format(namespace=runtime.namespace.name), **options)


def last_step(guide):
    """The page's commands that ask the router, and the one that forwards its admin port."""
    [block] = guide.commands("5. See that it works")
    *questions, port_forward = block.splitlines()
    return "\n".join(questions), port_forward


def stored(guide):
    [pod] = guide.runtime.namespace.pods(guide.proxy.selector)
    listing = json.loads(guide.runtime.namespace.exec(pod, "spool", "list", "--json", "--limit=0"))
    return {int(webhook["delivery"]) for webhook in listing["webhooks"]}


def await_delivery(guide):
    eventually(lambda: not stored(guide), "the spool to empty")


class FinishedRuntime:
    """What holds behind either entrance. A subclass has the page's paragraph for its own, as `add_entrance`.

    `seen_as_client` names the pod whose address the router should take for the client's.
    """

    @pytest.fixture(scope="class")
    @classmethod
    def guide(cls, shared_runtime, tmp_path_factory):
        """Steps 1 and 2, and the start of step 3."""
        shared_runtime.add_upstreams([*USUAL, ARGO_CD, FLOODED, STOPPED, PROVIDER])
        guide = Guide("runtime.md", shared_runtime, tmp_path_factory.mktemp("operator"))
        shared_runtime.namespace.await_rollout("deployment/internal-router")

        # The suite has built the image, under the name that the page and the values have for it.
        [block] = guide.commands("1. Check your nginx file, and build the image")
        check, _build = block.splitlines()
        assert "/app-proxy" in guide.run(check)

        add_oauth2_proxy(shared_runtime)

        shutil.copy(DEPLOY / VALUES, guide.folder)
        guide.edit(VALUES, "runtime.example.com", HOST)
        return guide

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def entrance(cls, shared_runtime, guide):
        """The rest of step 3, and step 4."""
        entrance = cls.add_entrance(shared_runtime, guide)
        guide.run(*guide.commands("4. Check the result, and upgrade"))
        await_nginx_leaving(shared_runtime, guide.proxy)
        return entrance

    @pytest.fixture
    def browser(self, shared_runtime, entrance):
        addresses = {SITE: entrance.address, PROVIDER_URL: shared_runtime.addresses[PROVIDER.name]}
        return Browser(shared_runtime.driver, addresses)

    def test_argo_cd_is_reached_where_its_own_values_put_it(self, shared_runtime, browser):
        installed = output("helm", "get", "values", RELEASE, "-n", shared_runtime.namespace.name, "--output=json")
        configs = json.loads(installed)["argo-cd"]["configs"]
        url, rootpath = configs["cm"]["url"], configs["params"]["server.rootpath"]
        assert configs["params"]["server.basehref"] == f"{rootpath}/"

        path = "/api/v1/repositories/https%3A%2F%2Fgit.example.com%2Fapps/echo"
        [page] = browser.visit(url + path)
        assert page.status == 200, page
        arrived = json.loads(page.text)
        assert (arrived["host"], arrived["target"]) == (HOST, rootpath + path)

    def test_a_stranger_stays_out_of_workflows(self, browser):
        url = f"{SITE}/workflows/echo"
        assert browser.get(url).status == 401
        assert browser.get(url, {"X-Auth-Request-User": "ann", "Cookie": "_oauth2_proxy=made-up"}).status == 401

    def test_a_browser_signs_in_and_lands_where_it_wanted_to_go(self, browser):
        url = f"{SITE}/workflows/echo?a=1&b=x%20y"
        *redirects, page = browser.visit(url)
        assert [redirect.url.partition("?")[0] for redirect in redirects] == [
            f"{SITE}/workflows/echo",
            f"{SITE}/workflows/oauth2/start",
            f"{PROVIDER_URL}/authorize",
            f"{SITE}/workflows/oauth2/callback",
        ]
        assert (page.status, page.url) == (200, url)

        arrived = json.loads(browser.get(url, {"X-Auth-Request-User": "root"}).text)
        assert arrived["target"] == "/echo?a=1&b=x%20y"
        assert arrived["headers"]["X-Auth-Request-User"] == ["ann"]
        assert arrived["headers"]["X-Auth-Request-Email"] == ["ann@example.com"]

    def test_the_router_knows_the_client_as_well_as_its_entrance_allows(self, shared_runtime, browser):
        claims = {"X-Forwarded-For": "192.0.2.7", "X-Real-IP": "192.0.2.7", "User-Agent": "who-am-i"}
        assert browser.get(f"{SITE}/workflows/", claims).status == 401

        def clients():
            return re.findall(r"(?m)^(\S+) .*who-am-i", shared_runtime.namespace.logs("app=oauth2-proxy"))

        assert eventually(clients, "oauth2-proxy's log") == [pod_address(shared_runtime, self.seen_as_client)]

    def test_all_but_workflows_need_no_sign_in(self, shared_runtime, guide, entrance, report):
        for path in ["/healthz", "/readyz"]:
            assert shared_runtime.driver.fetch(f"http://{guide.proxy.address}{path}") == (200, "ok")
        flows = [webhooks(shared_runtime, entrance, GITHUB)]
        flows += [Flow(entrance, it.name, "GET", f"{it.prefix}/numbered") for it in [APP_PROXY, ARGO_CD]]
        with shared_runtime.load(flows=flows) as load:
            load.since = 0
        await_delivery(guide)
        tally = load.tally(entrance)
        report(tally)
        tally.assert_loses_only()

    def test_a_flood_at_one_source_is_limited_and_leaves_another_alone(self, shared_runtime, guide, entrance, report):
        flood = webhooks(shared_runtime, entrance, FLOODED, rate=3 * RATE, is_flood=True)

        def refused():
            return [sent for sent in load.tally(entrance, [FLOODED]).sent if sent.status == 429]

        with shared_runtime.load(flows=[flood, webhooks(shared_runtime, entrance, GITHUB, rate=10)]) as load:
            load.since = 0
            # The other source sends all the while, so a limit that the two shared would refuse some of its webhooks.
            eventually(lambda: len(refused()) > 2 * BURST, "the limit to refuse the flood")
        await_delivery(guide)

        flooded, quiet = load.tally(entrance, [FLOODED]), load.tally(entrance, [GITHUB])
        taken = [sent for sent in flooded.sent if sent.status != 429]
        seconds = max(sent.ended for sent in taken) - min(sent.begun for sent in taken)
        report(f"the flood: {len(taken)} of {len(flooded.sent)} taken in {seconds:.1f} s", f"the other source, {quiet}")
        quiet.assert_loses_only()
        first_refusal = min(sent.ended for sent in refused())
        assert sum(sent.begun < first_refusal for sent in flooded.sent) > BURST
        assert len(taken) <= BURST + RATE * seconds + 1
        assert [sent for sent in taken if len(sent.arrivals) != 1] == []
        assert [sent for sent in refused() if sent.arrivals] == []

    def test_webhooks_wait_for_a_source_that_is_down(self, shared_runtime, guide, entrance, report):
        shared_runtime.stop_upstream(STOPPED)
        with shared_runtime.load(flows=[webhooks(shared_runtime, entrance, STOPPED)]) as load:
            load.since = 0
        waiting = load.tally(entrance).sent
        assert {(sent.status, len(sent.arrivals)) for sent in waiting} == {(202, 0)}
        assert stored(guide) == {sent.number for sent in waiting}
        questions, _ = last_step(guide)
        assert STOPPED.name in guide.run(questions)

        shared_runtime.namespace.scale(1, STOPPED.deployment)
        await_delivery(guide)
        tally = load.tally(entrance)
        report(f"{len(waiting)} were stored, {tally}")
        tally.assert_loses_only()

    def test_the_last_step_reaches_argo_cd_oauth2_proxy_and_the_status_page(self, shared_runtime, guide):
        questions, port_forward = last_step(guide)
        answers = guide.run(questions)
        for name in [ARGO_CD.name, "oauth2-proxy"]:
            assert f"ok, {shared_runtime.namespace.address(name)} accepts" in answers

        # Another test may have the page's local port, so kubectl chooses one.
        command = guide.shell(f"exec {port_forward.replace(' 9901', ' :9901')}")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forwarding:
            try:
                [port] = re.findall(r":(\d+) -> 9901", forwarding.stdout.readline())
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(f"http://localhost:{port}", timeout=60) as page:
                    assert (page.status, page.headers.get_content_type()) == (200, "text/html")
            finally:
                forwarding.terminate()


class TestBehindAnIngress(FinishedRuntime):
    seen_as_client = "driver"

    @staticmethod
    def add_entrance(runtime, guide):
        shutil.copytree(DEPLOY / "argocd-rootpath", guide.folder / "deploy/argocd-rootpath")
        guide.edit("deploy/argocd-rootpath/ingress.yaml", "runtime.example.com", HOST)
        guide.run(*guide.commands("3. Fill in the values"))
        controller = add_ingress_controller(runtime, guide.proxy)
        # The pods' whole network would include the driver, which plays the client.
        network = f"{pod_address(runtime, controller.name)}/32"
        guide.edit(VALUES, "# trustedProxies: [10.1.0.0/16]", f"trustedProxies: [{network}]")
        return controller


class TestBehindTheTunnel(FinishedRuntime):
    seen_as_client = "tunnel"

    @staticmethod
    def add_entrance(runtime, guide):
        return add_tunnel(runtime, guide.proxy)

    def test_the_probes_are_public_and_the_admin_port_is_not(self, browser):
        statuses = [browser.get(SITE + path).status for path in ["/healthz", "/readyz", "/metrics", "/status.json"]]
        assert statuses == [200, 200, 404, 404]
