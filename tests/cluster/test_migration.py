"""The commands of docs/migration.md, as they stand there, on a runtime that is under load."""

import re

import pytest
from rig.guide import RELEASE, Guide
from rig.namespace import eventually
from rig.runtime import DROP_IN_VALUES, RUNTIME_CHART
from rig.tally import WHEN_THE_LAST_PROXY_STOPS
from rig.upstreams import ARGO_CD, USUAL

DEPLOYMENT = "deployment/internal-router"


class Migration(Guide):
    def __init__(self, runtime, folder):
        super().__init__("migration.md", runtime, folder)
        (folder / "gitops-runtime-values.yaml").write_text(DROP_IN_VALUES.read_text())

    def upgrade(self):
        return self.run(self.commands("3. Switch")[0])

    def uncomment(self, *keys):
        file = self.folder / "gitops-runtime-values.yaml"
        file.write_text(re.sub(rf"(?m)^( *)# ({'|'.join(keys)}):", r"\1\2:", file.read_text()))

    def images(self):
        """Of the pods that are in the Service."""
        namespace = self.runtime.namespace
        pods = [namespace.get(name) for name in namespace.pods(self.proxy.selector)]
        return [re.split("[/:]", pod["spec"]["containers"][0]["image"])[1] for pod in pods]


@pytest.mark.essential
def test_nginx_the_switch_argo_cd_and_the_rollback(runtime, tmp_path, report):
    runtime.add_upstreams([*USUAL, ARGO_CD])
    guide = Migration(runtime, tmp_path)
    namespace, proxy = runtime.namespace, guide.proxy
    namespace.await_rollout(DEPLOYMENT)

    def step(title, act, upstreams=USUAL):
        with runtime.load(flows=runtime.flows(proxy, upstreams)) as load:
            act()
        tally = load.tally(proxy)
        report(f"{title}, {tally}")
        tally.assert_loses_only(cuts_streams=True)

    def check():
        guide.run(*guide.commands("1. Check your file"), *guide.commands("2. Check last week's log"))
        assert "/app-proxy/numbered" in (tmp_path / "access.log").read_text()

    def switch():
        upgrade, keep_nginx, stop_nginx, probe, _ = guide.commands("3. Switch")
        guide.run(keep_nginx, upgrade, stop_nginx)
        assert runtime.addresses["cap-app-proxy"] in guide.run(probe)

    def add_argo_cd():
        old = runtime.pod_urls(proxy)
        guide.uncomment("env", "ROUTER_ARGOCD")
        guide.upgrade()
        runtime.await_closing(old)

    def roll_back():
        old = runtime.pod_urls(proxy)
        guide.run(*guide.commands("Rolling back"))
        namespace.await_rollout(DEPLOYMENT)
        runtime.await_closing(old)

    def argo_cd_status():
        return runtime.driver.fetch(f"http://{proxy.address}/argocd/")[0]

    step("nginx", check)
    step("the switch", switch)
    assert (guide.images(), argo_cd_status()) == (["internal-router"], 404)
    step("adding Argo CD", add_argo_cd)
    step("with Argo CD", lambda: None, [*USUAL, ARGO_CD])
    step("the rollback", roll_back)
    assert (guide.images(), argo_cd_status()) == (["nginx"], 404)


def test_the_plain_switch_loses_only_what_nginx_turns_away(runtime, tmp_path, report):
    runtime.add_upstreams()
    guide = Migration(runtime, tmp_path)
    runtime.namespace.await_rollout(DEPLOYMENT)
    with runtime.load(guide.proxy) as load:
        old = runtime.pod_urls(guide.proxy)
        guide.upgrade()
        runtime.await_closing(old)
    tally = load.tally(guide.proxy)
    report(tally)
    tally.assert_loses_only(WHEN_THE_LAST_PROXY_STOPS, cuts_streams=True)


def test_the_router_starts_before_its_upstreams_and_nginx_does_not(runtime, tmp_path):
    guide = Migration(runtime, tmp_path)
    eventually(lambda: "host not found in upstream" in runtime.namespace.logs(guide.proxy.selector), "nginx to give up")
    runtime.namespace.install(RELEASE, RUNTIME_CHART, {"nginxFile": runtime.nginx_file}, f"--values={DROP_IN_VALUES}")
    runtime.namespace.await_rollout(DEPLOYMENT)
    runtime.add_upstreams()
    with runtime.load(guide.proxy) as load:
        pass
    load.tally(guide.proxy).assert_loses_only()
