"""Real oauth2-proxy with the flags of docs/sign-in.md, and a provider for it."""

import re

from harness.router import ROOT

from rig.runtime import Runtime
from rig.upstreams import IMAGE, RESOURCES, Upstream, deployment, probe, service

PROVIDER_URL = "http://provider"
PROVIDER = Upstream("provider", 80, "", ("provider", f"-issuer={PROVIDER_URL}", "-client-id=router"))
PROVIDER_SETTINGS = (
    "--provider=oidc",
    f"--oidc-issuer-url={PROVIDER_URL}",
    "--client-id=router",
    "--client-secret=secret",
    f"--cookie-secret={'k' * 32}",
    "--email-domain=example.com",
)
PORT = 4180


def add_oauth2_proxy(runtime: Runtime) -> None:
    """The runtime must have `PROVIDER` among its upstreams."""
    # oauth2-proxy exits if its provider does not answer at once.
    runtime.await_answer(PROVIDER_URL)
    [flags] = re.findall(r"(?s)```text\n(.*?)```", (ROOT / "docs/sign-in.md").read_text())
    container = {
        "name": "oauth2-proxy",
        "image": IMAGE,
        "command": ["oauth2-proxy", *PROVIDER_SETTINGS, *flags.split()],
        "resources": RESOURCES,
        "readinessProbe": probe("/ping", PORT),
    }
    runtime.namespace.apply(
        deployment("oauth2-proxy", {"containers": [container]}), service("oauth2-proxy", {"ports": [{"port": PORT}]})
    )
    runtime.namespace.await_rollout("deployment/oauth2-proxy")
    runtime.await_answer(f"http://oauth2-proxy:{PORT}/ping")
