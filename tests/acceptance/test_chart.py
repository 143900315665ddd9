"""What the Helm chart, the kustomize folders and the drop-in values mean, shown by the router that they configure."""

import json
import re
import shutil
import ssl
import tomllib
import urllib.request

import pytest
import yaml
from harness import certificates, network
from harness.manifests import (
    CHART,
    DEPLOY,
    EVERYTHING,
    Refused,
    guide_examples,
    helm,
    kustomize,
    of_kind,
    output,
    pod_of,
    the,
)
from harness.pod import RouterContainer
from harness.process import Process, wait_for
from harness.router import ROOT, binary, command

OPENSHIFT_DNS = {"dnsService": "dns-default", "dnsNamespace": "openshift-dns"}


def get(url, context=None):
    with urllib.request.urlopen(url, timeout=20, context=context) as reply:
        return reply.read().decode()


def test_the_chart_passes_helm_lint():
    assert "0 chart(s) failed" in output("helm", "lint", "--strict", CHART)


def test_the_generated_files_are_up_to_date(tmp_path):
    copy = shutil.copytree(DEPLOY, tmp_path / "deploy")
    output(ROOT / "scripts/generate-manifests", copy)
    files = [file.relative_to(copy) for file in copy.rglob("*.yaml")]
    stale = [file for file in files if (copy / file).read_bytes() != (DEPLOY / file).read_bytes()]
    assert not stale, "run scripts/generate-manifests"


def test_every_image_tag_is_the_crates_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    text = "".join(file.read_text() for file in DEPLOY.rglob("*.yaml"))
    assert set(re.findall(r"(?:example.com/internal-router:|appVersion: | tag: )(\d[\w.]+)", text)) == {version}


@pytest.mark.parametrize(
    ("folder", "values"),
    [
        ("base", {}),
        ("overlays/ipv6", {"ipv6": {"enabled": True}}),
        ("overlays/openshift", {**OPENSHIFT_DNS, "openshiftRoute": {"enabled": True}}),
    ],
)
def test_kustomize_agrees_with_the_chart(folder, values):
    def comparable(objects):
        for found in objects:
            for label in ["helm.sh/chart", "app.kubernetes.io/managed-by"]:
                found["metadata"]["labels"].pop(label, None)
        pod_of(objects)["spec"]["containers"][0]["env"].sort(key=lambda variable: variable["name"])
        return {(found["kind"], found["metadata"]["name"]): found for found in objects}

    assert comparable(kustomize(folder)) == comparable(helm(values, release="internal-router"))


@pytest.mark.parametrize(
    ("values", "argocd"),
    [
        ({}, None),
        ({**OPENSHIFT_DNS, "clusterDomain": "corp.example"}, "http://argo-cd-server/argocd"),
        ({"resolver": "10.0.0.10 10.0.0.11 ipv6=off", "routing": {"workflows": {"enabled": False}}}, "https://cd:8443"),
        ({"routing": {"workflows": {"enabled": True, "internalUrl": "https://argo:2746/"}}}, "http://cd/tools/cd/"),
        ({"routing": {"app-proxy": {"internalUrl": "http://proxy:80"}}}, None),
    ],
)
def test_values_mean_what_they_mean_in_the_runtimes_chart(tmp_path, values, argocd):
    theirs = yaml.safe_dump({"internal-router": {**values, "ipv6": {"enabled": True}}})
    expected = output(binary(), "config", "--values=-", "--admin=:9901", f"--argocd={argocd or 'false'}", stdin=theirs)
    routing = values.get("routing", {}) | ({"argocd": {"enabled": True, "internalUrl": argocd}} if argocd else {})
    ours = yaml.safe_load(RouterContainer(helm({**values, "routing": routing}), tmp_path).exec("config"))
    # Only where it stands in for nginx does the router wait as long as nginx, and hide the upstream's `Server`.
    ours["timeouts"]["connect"], ours["setResponseHeaders"] = "1m", {"server": ""}
    assert ours == yaml.safe_load(expected)


def test_the_runtimes_own_router_values_are_accepted(request, tmp_path_factory):
    files = [file for folder in request.config.getoption("--values-files") for file in folder.glob("*.yaml")]
    for file in [DEPLOY / "gitops-runtime-values.yaml", *files]:
        values = yaml.safe_load(file.read_text())["internal-router"]
        container = RouterContainer(helm(values), tmp_path_factory.mktemp("pod"))
        assert container.spec["image"] == "{repository}:{tag}".format(**values["image"])
        assert container.exec("check").startswith("ok")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 3}, "replicas"),
        ({"config": {"listen": [":80"]}}, "listen"),
        ({"admin": {"port": 8080}}, "admin.port"),
        ({"routes": [{"prefix": "/docs"}]}, "name"),
        ({"env": {"ROUTER_OVERRIDES": {"log": {}}}}, "valueFrom"),
        ({"tls": {"redirect": True}}, "need tls.secretNames"),
        ({"ingress": {"enabled": True}}, "needs ingress.hosts"),
        ({"shutdown": {"delaySeconds": 60}}, "must be at least"),
        ({"serviceMonitor": {"enabled": True}, "admin": {"enabled": False}}, "needs admin.enabled"),
        ({"openshiftRoute": {"enabled": True}, "tls": {"secretNames": ["tls"], "redirect": True}}, "redirect forever"),
        ({"httpRoute": EVERYTHING["httpRoute"], "tls": {"secretNames": ["tls"], "redirect": True}}, "redirect forever"),
        ({"httpRoute": {"enabled": True}}, "needs httpRoute.parentRefs"),
        ({"openshiftRoute": EVERYTHING["openshiftRoute"] | {"path": "/a"}, "tls": EVERYTHING["tls"]}, "cannot see"),
        ({"service": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}}, "needs service.type: LoadBalancer"),
        ({"service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.1"]}}, "loadBalancerSourceRanges"),
        ({"spool": {"size": "2GB"}}, "spool.size"),
        ({"config": {"spool": {"maxSize": "1TiB"}}}, "maxSize"),
        ({"envFrom": [{"secretName": "otel"}]}, "secretRef"),
        ({"extraVolumeMounts": [{"name": "pages"}]}, "mountPath"),
        ({"extraObjects": [{"kind": "ConfigMap"}]}, "apiVersion"),
    ],
)
def test_a_mistake_in_the_values_is_refused(values, message):
    with pytest.raises(Refused, match=message):
        helm(values)


def test_every_key_of_the_native_file_has_a_value():
    native = json.loads((ROOT / "config/router.schema.json").read_text())["properties"]
    under_config = json.loads((CHART / "values.schema.json").read_text())["properties"]["config"]["properties"]
    assert native.keys() - under_config.keys() == {"listen", "ipv6", "admin", "clusterDomain", "shutdown", "routes"}


def check_rendering(values):
    return command("check", "--strict", "--config=-", stdin=yaml.safe_dump_all(helm(values)))


def test_the_chart_renders_no_empty_guard_of_its_own():
    for values in [{}, yaml.safe_load((DEPLOY / "webhook-spool/values.yaml").read_text())]:
        checked = check_rendering(values)
        assert (checked.returncode, checked.stderr) == (0, "")


@pytest.mark.parametrize("key", ["allowFrom", "access", "hosts", "forwardAuth"])
@pytest.mark.parametrize("empty", [[], None])
def test_an_empty_guard_in_the_values_is_not_lost_on_its_way_to_the_router(key, empty):
    checked = check_rendering({"routes": [{"name": "workflows", key: empty}]})
    assert checked.returncode == 1
    assert f"`{key}`" in checked.stderr


def test_check_applies_the_variables_of_the_rendered_pod():
    checked = check_rendering({"env": {"ROUTER_OVERRIDES": "limts: {}"}})
    assert checked.returncode == 1
    assert "ROUTER_OVERRIDES:1: unknown key `limts`" in checked.stderr


def test_the_deployment_guides_example_for_production_guards_argo_cd(tmp_path):
    [example] = [text for text in guide_examples() if "allowFrom" in text]
    container = RouterContainer(helm(yaml.safe_load(example)), tmp_path)
    for client, outcome in [("192.0.2.7", "http://argo-cd-server/argocd/"), ("203.0.113.7", "403 Forbidden")]:
        assert outcome in container.exec("explain", "--from=10.1.0.5", "-H", f"X-Forwarded-For: {client}", "/argocd/")


def test_empty_sections_and_numbers_work_as_people_write_them(tmp_path):
    empty = dict.fromkeys(["podAnnotations", "podLabels", "env", "routing", "routes", "config", "secretMounts"])
    # `helm upgrade --reuse-values` leaves out the sections that an older chart did not have.
    empty |= dict.fromkeys(["spool", "httpRoute", "envFrom", "extraVolumes", "extraContainers", "extraObjects"])
    objects = helm({**empty, "image": {"tag": 1234567}, "pdb": {"enabled": True, "maxUnavailable": 0}})
    assert the(objects, "PodDisruptionBudget")["spec"]["maxUnavailable"] == 0
    container = RouterContainer(objects, tmp_path)
    assert container.spec["image"].endswith(":1234567")
    routes = yaml.safe_load(container.exec("config"))["routes"]
    assert [route["name"] for route in routes] == ["app-proxy", "workflows", "events"]


def test_releases_share_no_name_and_select_their_own_pods_alone():
    long_name, values = "r" * 52, EVERYTHING | {"extraObjects": []}
    releases = [helm(values, release) for release in ["internal-router", "edge", f"{long_name}1", f"{long_name}2"]]
    names = [(found["kind"], found["metadata"]["name"]) for objects in releases for found in objects]
    assert len(set(names)) == len(names)
    assert all(len(name) <= 63 and name not in ["internal-router", "internal-router-config"] for _, name in names)

    runtimes_own = {"app": "internal-router"}
    pods = [pod_of(objects)["metadata"]["labels"] for objects in releases] + [runtimes_own]
    selectors = [
        [
            *(service["spec"]["selector"] for service in of_kind(objects, "Service")),
            the(objects, "Deployment")["spec"]["selector"]["matchLabels"],
            the(objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
            the(objects, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
            pod_of(objects)["spec"]["topologySpreadConstraints"][0]["labelSelector"]["matchLabels"],
        ]
        for objects in releases
    ] + [[runtimes_own]]
    for own_pod, own_selectors in zip(pods, selectors, strict=True):
        for selector in own_selectors:
            assert [pod for pod in pods if selector.items() <= pod.items()] == [own_pod]


def test_the_http_route_leads_to_the_services_plain_port():
    objects = helm({"httpRoute": EVERYTHING["httpRoute"], "service": {"port": 8000}, "admin": {"enabled": False}})
    route, service = the(objects, "HTTPRoute")["spec"], the(objects, "Service")
    [rule], [port] = route.pop("rules"), service["spec"]["ports"]
    assert route == {key: EVERYTHING["httpRoute"][key] for key in ["parentRefs", "hostnames"]}
    assert rule == {
        "matches": [{"path": {"type": "PathPrefix", "value": path}} for path in ["/webhooks", "/argocd"]],
        "backendRefs": [{"name": service["metadata"]["name"], "port": port["port"]}],
        "timeouts": {"request": "0s"},
    }


def test_the_service_monitor_finds_the_admin_port_and_has_the_alerts():
    objects = helm(EVERYTHING)
    monitor = the(objects, "ServiceMonitor")["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    [service] = [found for found in of_kind(objects, "Service") if wanted <= found["metadata"]["labels"].items()]
    assert service["spec"]["type"] == "ClusterIP"
    assert [port["name"] for port in service["spec"]["ports"]] == [monitor["endpoints"][0]["port"]]
    assert the(objects, "PrometheusRule")["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())


def test_with_every_option_the_pod_serves_what_the_values_say(tmp_path):
    container = RouterContainer(helm(EVERYTHING), tmp_path)
    assert (container.env["LARGE_NUMBER"], container.env["SWITCH"]) == ("10000000", "false")
    config = yaml.safe_load(container.exec("config"))
    assert config["log"]["access"] == "main", "envFrom sets it"
    assert [it["name"] for it in container.pod["containers"]] == ["internal-router", "collector"]
    assert (config["workers"], config["shutdown"]["deadline"]) == (2, "55s")
    assert container.pod["terminationGracePeriodSeconds"] == 60
    [workflows] = [route for route in config["routes"] if route["name"] == "workflows"]
    assert (workflows["stripPrefix"], workflows["denyPaths"], workflows.get("tls")) == (
        True,
        ["/workflows/metrics"],
        None,
    )

    client = certificates.issue(tmp_path, "client", "client", issuer=container.authority)
    context = ssl.create_default_context(cafile=container.authority.cert)
    names = EVERYTHING["tls"]["secretNames"]
    network.replace_file("/etc/hosts", f"127.0.0.1 localhost {' '.join(names)}\n")
    with container.serve():
        assert get(f"http://[::1]:{container.ports['http']}/hello") == "hello"
        assert get(f"http://[::1]:{container.ports['http']}/pages/") == "The pages of edge-internal-router"
        assert "internal_router_build_info" in get(f"http://127.0.0.1:{container.ports['admin']}/metrics")
        with pytest.raises(OSError):
            get(f"https://{names[0]}:{container.ports['https']}/hello", context)
        context.load_cert_chain(client.cert, client.key)
        assert [get(f"https://{name}:{container.ports['https']}/hello", context) for name in names] == ["hello"] * 2


def test_changed_routes_reach_a_running_pod_and_changed_workers_replace_it(tmp_path):
    before, after = helm(), helm({"routes": EVERYTHING["routes"][1:2]})
    assert pod_of(before) == pod_of(after)
    assert pod_of(before) != pod_of(helm({"config": {"workers": 3}}))
    container = RouterContainer(before, tmp_path)
    with container.serve():
        container.update_volumes(after)
        assert wait_for(lambda: get("http://127.0.0.1:8080/hello"), "the new route") == "hello"


def test_a_rollout_stops_no_pod_before_its_replacement_is_ready():
    assert the(helm(), "Deployment")["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_the_sidecar_fronts_an_application_on_8080(tmp_path):
    sidecar = RouterContainer(kustomize("sidecar"), tmp_path)
    assert sidecar.spec in sidecar.pod["initContainers"]
    assert sidecar.spec["restartPolicy"] == "Always"
    assert yaml.safe_load(sidecar.exec("config"))["shutdown"]["delay"] == "0s"
    with sidecar.serve() as router:
        # The application starts only after the sidecar's startup probe has passed.
        for probe in [sidecar.spec[f"{kind}Probe"]["httpGet"] for kind in ["startup", "readiness", "liveness"]]:
            assert probe["port"] == "admin"
            assert get(f"http://127.0.0.1:{sidecar.ports['admin']}{probe['path']}") == "ok"
        [application] = sidecar.pod["containers"]
        with Process([binary(), *application["args"]], tmp_path / "app.log").wait_for_port(8080):
            assert json.loads(get(f"http://127.0.0.1:{sidecar.ports['http']}/a?b"))["path"] == "/a?b"
        assert router.terminate() == 0


def test_the_drop_in_changes_the_image_alone_and_its_options_work():
    text = (DEPLOY / "gitops-runtime-values.yaml").read_text()
    as_shipped = yaml.safe_load(text)
    assert as_shipped == {"internal-router": {"image": as_shipped["internal-router"]["image"]}}

    switched_on = re.sub(r"(?m)^( *)# ", r"\1", text)
    values = yaml.safe_load(switched_on)["internal-router"]
    assert all(isinstance(value, str) for value in values["env"].values()), "the runtime's chart takes no nested YAML"
    variables = [f"{name}={value}" for name, value in values["env"].items()]
    nginx_file = ROOT / "tests/fixtures/nginx/runtime.conf"
    config = yaml.safe_load(output("env", *variables, binary(), "config", "--nginx", nginx_file))
    routes = {route["name"]: route for route in config["routes"]}
    assert config["admin"] == f":{values['podAnnotations']['prometheus.io/port']}"
    assert config["spool"]["dir"] == "/var/log/nginx/spool"
    assert routes["workflows"]["denyPaths"] == ["/workflows/metrics"]
    # The URL names the server and the rootpath that these same values give the bundled Argo CD.
    from_values = yaml.safe_load(output(binary(), "config", "--values=-", "--argocd", stdin=switched_on))
    assert routes["argocd"] in from_values["routes"]
