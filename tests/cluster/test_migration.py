"""The commands of docs/migration.md, as they stand there, on a runtime that is under load."""

import os
import re
import subprocess

import pytest
import yaml
from harness.router import ROOT
from rig.namespace import eventually
from rig.runtime import DROP_IN_VALUES, RUNTIME_CHART
from rig.tally import WHEN_THE_LAST_PROXY_STOPS
from rig.upstreams import ARGO_CD, USUAL

DEPLOYMENT = "deployment/internal-router"


class Guide:
    """An operator's shell, in a folder with their values, beside a runtime that has nginx."""

    def __init__(self, runtime, folder):
        self.runtime, self.folder = runtime, folder
        values = {"nginxFile": runtime.nginx_file}
        (folder / "values.yaml").write_text(yaml.safe_dump(values))
        (folder / "gitops-runtime-values.yaml").write_text(DROP_IN_VALUES.read_text())
        (folder / "internal-router").symlink_to(os.path.abspath(os.environ["TEST_BINARY"]))
        runtime.namespace.install("cf-gitops-runtime", RUNTIME_CHART, values)
        self.proxy = runtime.proxy("internal-router", "app=internal-router")

    def commands(self, heading):
        [section] = re.findall(rf"(?ms)^## {re.escape(heading)}$(.*?)^## ", (ROOT / "docs/migration.md").read_text())
        return re.findall(r"(?s)```sh\n(.*?)```", section)

    def run(self, *blocks):
        script = "\n".join(blocks).replace("oci://quay.io/codefresh/gitops-runtime", str(RUNTIME_CHART))
        script = script.replace("-n codefresh", f"-n {self.runtime.namespace.name}")
        assert "codefresh" not in script.replace(str(RUNTIME_CHART), ""), "this would leave the test's namespace"
        env = os.environ | {"PATH": f"{self.folder}:{os.environ['PATH']}", "CHART_VERSION": "0.0.1", "REVISION": "1"}
        shell = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(shell, cwd=self.folder, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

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
    guide = Guide(runtime, tmp_path)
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
    guide = Guide(runtime, tmp_path)
    runtime.namespace.await_rollout(DEPLOYMENT)
    with runtime.load(guide.proxy) as load:
        old = runtime.pod_urls(guide.proxy)
        guide.upgrade()
        runtime.await_closing(old)
    tally = load.tally(guide.proxy)
    report(tally)
    tally.assert_loses_only(WHEN_THE_LAST_PROXY_STOPS, cuts_streams=True)


def test_the_router_starts_before_its_upstreams_and_nginx_does_not(runtime, tmp_path):
    guide = Guide(runtime, tmp_path)
    eventually(lambda: "host not found in upstream" in runtime.namespace.logs(guide.proxy.selector), "nginx to give up")
    runtime.namespace.install(
        "cf-gitops-runtime", RUNTIME_CHART, {"nginxFile": runtime.nginx_file}, f"--values={DROP_IN_VALUES}"
    )
    runtime.namespace.await_rollout(DEPLOYMENT)
    runtime.add_upstreams()
    with runtime.load(guide.proxy) as load:
        pass
    load.tally(guide.proxy).assert_loses_only()
