"""`check`, `config` and `explain` on Helm values: `{}`, the fixtures, and the files in each `--values-files` folder."""

import resource

import pytest
import yaml
from harness.router import ROOT, command

FIXTURES = ROOT / "tests/fixtures/values"
PATHS = ["/app-proxy/api", "/workflows/api", "/webhooks/runtime/github", "/argocd/api", "/cd/api", "/healthz"]


def pytest_generate_tests(metafunc):
    if "values_file" in metafunc.fixturenames:
        folders = [FIXTURES, *metafunc.config.getoption("--values-files")]
        found = [sorted(folder.glob("*.y*ml")) for folder in folders]
        assert all(found), f"one of {folders} has no values file"
        metafunc.parametrize("values_file", [path for paths in found for path in paths], ids=lambda path: path.name)


def output(*arguments, stdin=""):
    done = command(*arguments, stdin=stdin)
    assert done.returncode == 0, done.stderr
    assert "not-a-real-secret" not in done.stdout + done.stderr
    return done.stdout


def explain(path, *source, stdin=""):
    """What `explain` says, apart from where the route was written."""
    lines = dict(line.split(":", 1) for line in output("explain", *source, path, stdin=stdin).splitlines())
    return {label: text.strip() for label, text in lines.items() if label != "defined"}


def test_a_file_loads_and_its_config_routes_the_same(values_file, tmp_path):
    source = ["--values", values_file, "--argocd"]
    assert output("check", *source).startswith("ok")
    native = tmp_path / "native.yaml"
    native.write_text(output("config", *source))
    assert output("config", "--config", native) == native.read_text()
    for path in PATHS:
        assert explain(path, "--config", native) == explain(path, *source)
    assert explain("/app-proxy/api", *source)["route"] == "app-proxy"
    assert explain("/webhooks/runtime/github", *source)["route"] == "events"


def test_argo_cd_is_routed_only_when_asked(values_file):
    routes = yaml.safe_load(output("config", "--values", values_file))["routes"]
    assert {route["name"] for route in routes} - {"workflows"} == {"app-proxy", "events"}


@pytest.mark.parametrize(
    ("path", "upstream"),
    [
        ("/app-proxy/api", "http://cap-app-proxy:3017/app-proxy/api"),
        ("/workflows/api", "http://argo-server:2746/api"),
        ("/webhooks/ns/hub", "http://hub-eventsource-svc.ns.svc.cluster.local/webhooks/ns/hub"),
        ("/applications", "http://argo-cd-server/applications"),
    ],
)
def test_empty_values_are_the_charts_defaults(path, upstream):
    assert explain(path, "--values", "-", "--argocd", stdin="{}")["upstream"] == upstream


@pytest.mark.parametrize(
    ("names", "path", "upstream"),
    [
        ("openshift", "/webhooks/ns/hub", "http://hub-eventsource-svc.ns.svc.corp.example/webhooks/ns/hub"),
        ("secure", "/app-proxy", "http://cap-app-proxy:8017/app-proxy"),
        ("secure", "/workflows/api", "https://flows-server:2746/api"),
        ("secure", "/argocd/api", "https://cd-server/argocd/api"),
        ("rootpath", "/argocd/api", "http://argo-cd-server/argocd/api"),
        ("rootpath", "/api", None),
        ("basehref", "/argocd/api", "http://argo-cd-server/api"),
        ("external-0.25", "/cd/api", "http://argocd-server/cd/api"),
        ("external-0.25", "/workflows/api", None),
        ("external-0.26", "/cd/api", "http://gitops-server.gitops:8080/cd/api"),
        ("internal-urls", "/app-proxy", "http://proxy.tools:3000/app-proxy"),
        ("internal-urls", "/workflows/api", "https://workflows.tools:2746/api"),
        # Several files merge, key by key.
        ("secure basehref", "/argocd/api", "https://cd-server/argocd/api"),
        ("external-0.26 external-0.25", "/cd/api", "http://gitops-server.gitops:8080/cd/api"),
        ("internal-urls external-0.25", "/workflows/api", None),
    ],
)
def test_where_a_path_goes(names, path, upstream):
    source = [f"--values={FIXTURES / name}.yaml" for name in names.split()]
    assert explain(path, *source, "--argocd").get("upstream") == upstream


def test_a_later_file_wins_and_its_null_removes_a_value():
    source = ["--values", FIXTURES / "secure.yaml", "--values", "-"]
    later = "argo-workflows: {fullnameOverride: later, server: {secure: null}}"
    assert explain("/workflows/", *source, stdin=later)["upstream"] == "http://later-server:2746/"


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("\ufeff---\r\nargo-workflows:\r\n  fullnameOverride: flows\r\n", "flows"),
        ("name: &name {fullnameOverride: flows}\nargo-workflows: {<<: *name, enabled: 'true'}", "flows"),
        ("argo-cd:\n  configs:\n    # params: {}\nargo-workflows:\ninternal-router: null\n", "argo"),
        ("USER-SUPPLIED VALUES:\nnull\n", "argo"),
    ],
    ids=["windows", "merge-key", "empty-sections", "release-without-values"],
)
def test_files_as_people_save_them(text, host):
    assert explain("/workflows/", "--values", "-", stdin=text)["upstream"] == f"http://{host}-server:2746/"


def test_values_of_100_kb_load_in_milliseconds():
    """It counts processor time, which a busy machine does not stretch."""

    def seconds_used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    others = {f"chart-{number}": {"image": {"tag": number}, "args": ["--a", "--b"]} for number in range(2000)}
    text = yaml.safe_dump({**others, "argo-workflows": {"fullnameOverride": "flows"}}, sort_keys=False)
    assert len(text) > 100_000
    before = seconds_used()
    assert explain("/workflows/", "--values", "-", stdin=text)["upstream"] == "http://flows-server:2746/"
    seconds = seconds_used() - before
    print(f"{len(text)} bytes in {seconds * 1000:.0f} ms")
    assert seconds < 1


def test_settings_beyond_the_routes():
    def config(name):
        return yaml.safe_load(output("config", "--values", FIXTURES / f"{name}.yaml", "--argocd"))

    openshift, urls = config("openshift"), config("internal-urls")
    assert openshift["dns"]["service"] == ["dns-default.openshift-dns.svc.corp.example"]
    assert openshift["routes"][0]["corsOnError"]["origins"] == [
        "https://g.codefresh.io",
        "https://codefresh.corp.example",
    ]
    assert (openshift["listen"], urls["listen"]) == ([":8080"], ["0.0.0.0:8080"])
    assert urls["dns"]["service"] == ["10.96.0.10:53"]
    unverified = [route["name"] for route in config("secure")["routes"] if route.get("tls") == {"insecure": True}]
    assert unverified == ["workflows", "argocd"]


def test_a_bad_value_is_named_by_file_line_and_key(tmp_path):
    path = tmp_path / "values.yaml"
    path.write_text("token: not-a-real-secret\napp-proxy:\n  service:\n    port: not-a-real-secret\n")
    checked = command("check", "--values", path)
    assert checked.returncode == 1
    assert f"{path}:4" in checked.stderr
    assert "port" in checked.stderr
    assert "not-a-real-secret" not in checked.stderr
