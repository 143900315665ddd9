"""/metrics, a real Prometheus that scrapes it, the alert rules and the dashboard."""

import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml
from harness.observed import (
    ADMIN_PORT,
    REFUSED,
    Runtime,
    fetch,
    serve,
)
from harness.process import Process, wait_for
from harness.router import ROOT

RULES = ROOT / "deploy/helm/internal-router/files/alerts.yaml"
RULE_TESTS = ROOT / "deploy/monitoring/alerts.test.yaml"
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
ALERTS = {
    rule["alert"]: rule["expr"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
}
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
VARIABLES = [variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
PROMETHEUS_PORT = 9090


@pytest.fixture(scope="module", autouse=True)
def runtime(private_network, tmp_path_factory):
    with Runtime(tmp_path_factory.mktemp("runtime")):
        yield


@pytest.fixture
def router(tmp_path):
    with serve(tmp_path) as started:
        yield started


def promtool(*arguments, stdin=""):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout + done.stderr


def send_some_of_everything():
    statuses = [fetch(path).status for path in ["/app-proxy", "/workflows/?status=500", "/nowhere", REFUSED.path]]
    assert statuses == [200, 500, 404, 502]


def test_promtool_accepts_the_live_metrics(router):
    send_some_of_everything()
    reply = fetch("/metrics", port=ADMIN_PORT)
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert promtool("check", "metrics", stdin=reply.text) == (0, "")


def test_the_rules_are_valid_and_pass_their_tests():
    for arguments in [("check", "rules", RULES), ("test", "rules", RULE_TESTS)]:
        status, output = promtool(*arguments)
        assert status == 0, output


def test_every_rule_is_tested_both_firing_and_silent():
    cases = [case for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for case in test["alert_rule_test"]]
    tested = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert tested == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def ask(path, **parameters):
    answer = fetch(f"/api/v1/{path}?{urlencode(parameters)}", port=PROMETHEUS_PORT).json()
    assert answer["status"] == "success", (parameters, answer)
    return answer["data"]


def query(expression):
    """With the dashboard's variables as Grafana fills them in when it opens."""
    for variable in VARIABLES:
        expression = expression.replace(f"${variable['name']}", variable["allValue"])
    return ask("query", query=expression.replace("$__rate_interval", "5m"))["result"]


@pytest.fixture(scope="class")
def prometheus(tmp_path_factory):
    """Once it has seen failures of each side rise."""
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

    def has_seen_failures():
        send_some_of_everything()
        return all(query(f"rate(internal_router_{side}_failures_total[1m]) > 0") for side in ("client", "upstream"))

    with serve(folder), Process(["prometheus", *options], folder / "prometheus.log"):
        wait_for(lambda: fetch("/-/ready", port=PROMETHEUS_PORT).status == 200, "Prometheus", 60)
        wait_for(has_seen_failures, "two scrapes", 60)
        yield


@pytest.mark.usefixtures("prometheus")
class TestPrometheus:
    def test_it_scrapes_the_counts_that_were_sent(self):
        for _ in range(12):
            assert fetch("/argocd").status == 200
        (series,) = wait_for(lambda: query('internal_router_requests_total{route="argocd"} == 12'), "the next scrape")
        assert series["metric"]["class"] == "2xx"

    def test_every_query_of_the_dashboard_finds_data(self):
        assert QUERIES
        assert [expression for expression in QUERIES if not query(expression)] == []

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
        assert named <= set(ask("label/__name__/values"))

    def test_the_rules_run_and_find_the_failing_routes(self):
        def pending():
            return {(it["labels"]["alertname"], it["labels"].get("route")) for it in ask("alerts")["alerts"]}

        def health():
            return {rule["name"]: rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]}

        expected = {("InternalRouterUpstreamFailing", REFUSED.route), ("InternalRouterUpstreamErrors", "workflows")}
        assert wait_for(lambda: pending() == expected, f"the alerts {expected}")
        assert wait_for(lambda: health() == dict.fromkeys(ALERTS, "ok"), "every rule to run")

    def test_the_manual_lists_every_metric_and_alert(self):
        names = re.findall(r"^# TYPE (?:internal_router_)?(\w+)", fetch("/metrics", port=ADMIN_PORT).text, re.MULTILINE)
        manual = (ROOT / "docs/observability.md").read_text()
        assert [name for name in [*names, *ALERTS] if f"`{name}`" not in manual] == []
