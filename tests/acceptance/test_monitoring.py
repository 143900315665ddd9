"""The alert rules and the dashboard, on a real Prometheus that scrapes a router with every feature in use."""

import json
import re
from urllib.parse import urlencode

import pytest
import yaml
from harness import certificates, network
from harness.manifests import CHART, DEPLOY, output
from harness.observed import ADMIN_PORT, REFUSED, STAND_INS, Runtime, configuration, fetch, serve
from harness.process import Process, wait_for
from harness.router import ROOT

RULES = CHART / "files/alerts.yaml"
RULE_TESTS = DEPLOY / "monitoring/alerts.test.yaml"
DASHBOARD = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())
ALERTS = {
    rule["alert"]: rule["expr"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
}
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
VARIABLES = [variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
PROMETHEUS_PORT = 9090

SOURCE_THAT_IS_DOWN = "gitlab-eventsource-svc.runtime.svc.cluster.local"
FURTHER_ROUTES = [
    {"name": "limited", "prefix": "/limited", "upstream": f"http://{STAND_INS}", "rateLimit": {"rate": "1/h"}},
    {
        "name": "balanced",
        "prefix": "/balanced",
        "upstreams": [f"http://{STAND_INS}", f"http://{REFUSED.address}"],
        "healthCheck": {"path": "/", "interval": "200ms"},
    },
]


def test_the_rules_are_valid_and_pass_their_tests():
    assert f"{len(ALERTS)} rules found" in output("promtool", "check", "rules", RULES)
    assert "SUCCESS" in output("promtool", "test", "rules", RULE_TESTS)


def test_every_rule_is_tested_both_firing_and_silent():
    cases = [case for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for case in test["alert_rule_test"]]
    tested = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert tested == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def test_the_manual_lists_the_alerts():
    assert set(re.findall(r"`(InternalRouter\w+)`", (ROOT / "docs/alerts.md").read_text())) == set(ALERTS)


def ask(path, **parameters):
    answer = fetch(f"/api/v1/{path}?{urlencode(parameters)}", port=PROMETHEUS_PORT).json()
    assert answer["status"] == "success", (parameters, answer)
    return answer["data"]


def query(expression):
    """With the dashboard's variables as Grafana fills them in when it opens."""
    for variable in VARIABLES:
        expression = expression.replace(f"${variable['name']}", variable["allValue"])
    return ask("query", query=expression.replace("$__rate_interval", "5m"))["result"]


def post_webhook(source, status=200):
    return fetch(f"/webhooks/runtime/{source}?status={status}", method="POST", body=b"{}").status


def send_some_of_everything():
    paths = ["/app-proxy", "/workflows/?status=500", "/nowhere", REFUSED.path, "/limited", "/balanced"]
    assert [fetch(path).status for path in paths] == [200, 500, 404, 502, 429, 200]
    assert [post_webhook("github"), post_webhook("made-up")] == [200, 502]


def assert_soon(look, expected):
    """Traffic goes on meanwhile, since a rate needs a count that rises between scrapes."""

    def is_as_expected():
        send_some_of_everything()
        return look() == expected

    try:
        wait_for(is_as_expected, "the next scrapes", 60)
    except TimeoutError:
        assert look() == expected


@pytest.fixture(scope="class")
def router(tmp_path_factory):
    """It has lost one webhook and stored another, and its certificate has a day to live."""
    folder = tmp_path_factory.mktemp("router")
    tls = {"certificates": [certificates.issue(folder, "listener", "localhost").setting]}
    settings = {
        "listen": ["127.0.0.1:8080", {"address": "127.0.0.1:8443", "tls": tls}],
        "routes": yaml.safe_load(configuration())["routes"] + FURTHER_ROUTES,
        "timeouts": {"refused": "100ms"},
    }
    with Runtime(folder) as runtime:
        network.replace_file("/etc/hosts", f"127.0.2.9 {SOURCE_THAT_IS_DOWN}\n")
        runtime.enter_context(serve(folder, f"--spool={folder}/spool", **settings))
        assert [fetch("/limited").status, post_webhook("github", 400), post_webhook("gitlab")] == [200, 400, 202]
        yield


@pytest.fixture(scope="class")
def prometheus(router, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    target = {"targets": [f"127.0.0.1:{ADMIN_PORT}"], "labels": {"namespace": "runtime"}}
    settings = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "router", "static_configs": [target]}],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    options = [
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{PROMETHEUS_PORT}",
    ]
    with Process(["prometheus", *options], folder / "prometheus.log"):
        wait_for(lambda: fetch("/-/ready", port=PROMETHEUS_PORT).status == 200, "Prometheus", 60)
        assert_soon(lambda: bool(query("rate(internal_router_upstream_outcomes_total[1m]) > 0")), True)
        yield


@pytest.mark.usefixtures("prometheus")
class TestPrometheus:
    def test_promtool_accepts_the_live_metrics(self):
        reply = fetch("/metrics", port=ADMIN_PORT)
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert output("promtool", "check", "metrics", stdin=reply.text) == ""

    def test_it_scrapes_the_counts_that_were_sent(self):
        for _ in range(12):
            assert fetch("/argocd").status == 200
        (series,) = wait_for(lambda: query('internal_router_requests_total{route="argocd"} == 12'), "the next scrape")
        assert series["metric"]["class"] == "2xx"

    def test_every_query_of_the_dashboard_finds_data(self):
        assert QUERIES
        assert_soon(lambda: [expression for expression in QUERIES if not query(expression)], [])

    def test_every_variable_of_the_dashboard_has_values(self):
        values = {}
        for variable in VARIABLES:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values[variable["name"]] = {series["metric"][label] for series in query(selector)}
        assert (values["namespace"], values["job"]) == ({"runtime"}, {"router"})
        assert values["route"] >= {"app-proxy", "workflows", "events", "argocd"}

    def test_the_dashboard_and_the_rules_name_only_metrics_that_exist(self):
        named = set(re.findall(r"\b(?:internal_router|process)_\w+", " ".join([*QUERIES, *ALERTS.values()])))
        assert named
        assert named - set(ask("label/__name__/values")) == set()

    def test_the_rules_run_and_find_what_is_wrong_and_nothing_else(self):
        def pending():
            labels = [alert["labels"] for alert in ask("alerts")["alerts"]]
            # Whether a rate sees this source's one failure depends on the time of the first scrape.
            labels = [it for it in labels if it.get("upstream") != f"{SOURCE_THAT_IS_DOWN}:80"]
            return {(it["alertname"], it.get("source") or it.get("route") or it.get("role")) for it in labels}

        def health():
            return {rule["name"]: rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]}

        expected = {
            ("InternalRouterUpstreamFailing", REFUSED.route),
            ("InternalRouterUpstreamUnhealthy", REFUSED.route),
            ("InternalRouterUpstreamErrors", "workflows"),
            ("InternalRouterUpstreamUnhealthy", "workflows"),
            ("InternalRouterAddressesOut", "balanced"),
            ("InternalRouterRateLimiting", "limited"),
            ("InternalRouterCertificateExpiring", "listener"),
            ("InternalRouterWebhooksLost", "github-eventsource-svc.runtime.svc.cluster.local:80"),
        }
        assert_soon(pending, expected)
        assert_soon(health, dict.fromkeys(ALERTS, "ok"))

    def test_the_manual_lists_every_metric(self):
        names = re.findall(r"^# TYPE (?:internal_router_)?(\w+)", fetch("/metrics", port=ADMIN_PORT).text, re.MULTILINE)
        manual = (ROOT / "docs/observability.md").read_text()
        assert [name for name in names if f"`{name}`" not in manual] == []
