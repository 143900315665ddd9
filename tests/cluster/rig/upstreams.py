"""The services behind a runtime's router, as pods of the programs in tests/acceptance/go/cluster."""

from dataclasses import dataclass

from harness.manifests import Object

IMAGE = "registry.example.com/stand-ins:test"
# A pod that asks for nothing would get no CPU beside a router that is flooded.
RESOURCES = {"requests": {"cpu": "20m"}}
PRE_STOP = {"preStop": {"sleep": {"seconds": 5}}}


@dataclass(frozen=True)
class Upstream:
    """A Deployment of one pod, and its Service. `prefix` is the path that leads to it through a router."""

    name: str
    port: int
    prefix: str
    command: tuple[str, ...]
    has_probe: bool = True

    @property
    def deployment(self) -> str:
        return f"deployment/{self.name}"

    def objects(self, driver: str, *, pre_stop: bool = False, family: str | None = None) -> list[Object]:
        container: Object = {
            "name": "upstream",
            "image": IMAGE,
            "command": [*self.command, "-listen=:8080"],
            "env": [{"name": "DRIVER", "value": driver}],
            "resources": RESOURCES,
            "lifecycle": PRE_STOP if pre_stop else None,
            "readinessProbe": probe("/", 8080) if self.has_probe else None,
        }
        families = {"ipFamilies": [family]} if family else {}
        ports = [{"port": self.port, "targetPort": 8080}]
        return [deployment(self.name, {"containers": [container]}), service(self.name, {"ports": ports, **families})]


def event_source(name: str, *options: str) -> Upstream:
    """The options are those of go/cluster/argoevents. As Argo's does, its pod has no readiness probe."""
    prefix = f"/webhooks/{{namespace}}/{name}"
    return Upstream(f"{name}-eventsource-svc", 80, prefix, ("argoevents", *options), has_probe=False)


APP_PROXY = Upstream("cap-app-proxy", 3017, "/app-proxy", ("service", "-idle-timeout=5s"))
WORKFLOWS = Upstream("argo-server", 2746, "/workflows", ("service",))
ARGO_CD = Upstream("argo-cd-server", 80, "/argocd", ("service", "-drain=10s"))
GITHUB = event_source("github")
# Those to which the chart's nginx has a route.
USUAL = (APP_PROXY, WORKFLOWS, GITHUB)


def probe(path: str, port: int) -> Object:
    """It finds a new pod soon, and does not take a busy node for a failure."""
    return {"httpGet": {"path": path, "port": port}, "periodSeconds": 1, "timeoutSeconds": 30}


def deployment(name: str, pod: Object) -> Object:
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"automountServiceAccountToken": False, **pod}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def service(name: str, spec: Object) -> Object:
    spec = {"selector": {"app": name}, **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def pod(name: str, command: list[str], **container: object) -> Object:
    """A bare pod of the stand-ins' image."""
    containers = [{"name": name, "image": IMAGE, "command": command, "resources": RESOURCES, **container}]
    spec = {"containers": containers, "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}
