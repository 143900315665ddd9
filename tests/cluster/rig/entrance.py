"""The two ways from the internet to a runtime's router. An nginx pod stands in for each, without its TLS."""

from collections.abc import Iterable

from rig.load import Proxy
from rig.namespace import in_url
from rig.runtime import RUNTIME_CHART, Runtime

HOST = "gitops.example.org"
# Those that the runtime's own Ingress forwards.
CHART_PATHS = ("/webhooks", "/workflows", "/app-proxy")


def add_ingress_controller(runtime: Runtime, router: Proxy) -> Proxy:
    """It forwards the chart's paths and those of the namespace's Ingresses, and names the client and the scheme."""
    addresses = dict.fromkeys(CHART_PATHS, router.address)
    for ingress in runtime.namespace.get("ingresses")["items"]:
        for rule in ingress["spec"]["rules"]:
            for path in rule["http"]["paths"] if rule["host"] == HOST else []:
                service = path["backend"]["service"]
                cluster_ip = runtime.namespace.get(f"service/{service['name']}")["spec"]["clusterIP"]
                addresses[path["path"]] = in_url(cluster_ip, service["port"]["number"])
    directives = [
        "proxy_set_header X-Forwarded-For $remote_addr;",
        "proxy_set_header X-Real-IP $remote_addr;",
        "proxy_set_header X-Forwarded-Host $host;",
        "proxy_set_header X-Forwarded-Proto https;",
        *(f"location {path} {{ proxy_pass http://{address}; }}" for path, address in addresses.items()),
        "location ~ ^/(healthz|readyz)$ { return 200; }",
        "location / { return 404 'no Ingress has this path'; }",
    ]
    return add_entrance(runtime, "ingress", directives)


def add_tunnel(runtime: Runtime, router: Proxy) -> Proxy:
    """It forwards every path from its one address, and says nothing of the client or the scheme."""
    return add_entrance(runtime, "tunnel", [f"location / {{ proxy_pass http://{router.address}; }}"])


def add_entrance(runtime: Runtime, name: str, directives: Iterable[str]) -> Proxy:
    common = ["listen 8080;", "proxy_http_version 1.1;", "proxy_set_header Host $host;", "proxy_redirect off;"]
    nginx_file = "\n".join(["server {", *common, *directives, "}"])
    values = {"nginxFile": nginx_file, "internal-router": {"fullnameOverride": name}}
    runtime.namespace.install(name, RUNTIME_CHART, values)
    runtime.namespace.await_rollout(f"deployment/{name}")
    entrance = runtime.proxy(name, f"app={name}")
    runtime.await_answer(f"http://{entrance.address}/healthz")
    return entrance
