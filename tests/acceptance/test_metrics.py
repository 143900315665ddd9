"""/metrics, a real Prometheus that scrapes it, the alert rules and the dashboard."""

import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml
from harness.observed import (
    ADMIN_PORT,
    CREDENTIALS,
    REFUSED,
    SECRET,
    SECRET_QUERY,
    TROUBLES,
    Runtime,
    configuration,
    fetch,
    metrics,
    rewrite,
    serve,
)
from harness.process import Process, wait_for
from harness.router import ROOT
from websockets.sync.client import connect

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


def wait_for_metrics(expected):
    """Some counts rise only when a request is over, which can be just after its client has the reply."""

    def found():
        now = metrics()
        return {series: now.get(series) for series in expected}

    try:
        wait_for(lambda: found() == expected, "the counts")
    except TimeoutError:
        assert found() == expected


def send_some_of_everything():
    statuses = [fetch(path).status for path in ["/app-proxy", "/workflows/?status=500", "/nowhere", REFUSED.path]]
    assert statuses == [200, 500, 404, 502]


def test_promtool_accepts_the_live_metrics(router):
    send_some_of_everything()
    reply = fetch("/metrics", port=ADMIN_PORT)
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert promtool("check", "metrics", stdin=reply.text) == (0, "")


def test_the_public_port_has_no_metrics(router):
    assert fetch("/metrics").status == 404


def test_the_rules_are_valid_and_pass_their_tests():
    for arguments in [("check", "rules", RULES), ("test", "rules", RULE_TESTS)]:
        status, output = promtool(*arguments)
        assert status == 0, output


def test_every_rule_is_tested_both_firing_and_silent():
    cases = [case for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for case in test["alert_rule_test"]]
    tested = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert tested == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def test_requests_and_bytes_match_the_traffic(router):
    for status, times in [(200, 7), (302, 2), (404, 3), (503, 4)]:
        for _ in range(times):
            assert fetch(f"/app-proxy?status={status}&size=500", method="POST", body=b"x" * 30).status == status
    wait_for_metrics(
        {
            'requests_total{route="app-proxy",class="2xx"}': 7,
            'requests_total{route="app-proxy",class="3xx"}': 2,
            'requests_total{route="app-proxy",class="4xx"}': 3,
            'requests_total{route="app-proxy",class="5xx"}': 4,
            'requests_total{route="workflows",class="2xx"}': 0,
            'request_duration_seconds_count{route="app-proxy"}': 16,
            'request_bytes_total{route="app-proxy"}': 16 * 30,
            'response_bytes_total{route="app-proxy"}': 16 * 500,
            'open_requests{route="app-proxy"}': 0,
        }
    )
    counts = metrics()
    new, reused = (
        counts[f'upstream_requests_total{{route="app-proxy",connection="{it}"}}'] for it in ("new", "reused")
    )
    assert new + reused == 16
    # A connection is not used again after a POST has been refused on it.
    assert new >= 9
    assert reused > 0
    assert not any(count for series, count in counts.items() if series.startswith("upstream_failures_total"))


def test_a_slow_reply_lands_in_its_bucket(router):
    assert fetch("/workflows/?delay=300ms").status == 200
    counts = metrics()
    assert counts['request_duration_seconds_bucket{route="workflows",le="0.25"}'] == 0
    assert counts['request_duration_seconds_bucket{route="workflows",le="60"}'] == 1
    assert counts['request_duration_seconds_sum{route="workflows"}'] >= 0.3


def test_each_failure_is_counted_under_its_cause(router):
    for trouble in TROUBLES:
        assert fetch(trouble.path).status == trouble.status
    expected = {f'upstream_failures_total{{route="{it.route}",cause="{it.cause}"}}': 1 for it in TROUBLES}
    wait_for_metrics(expected)
    counts = metrics()
    assert {it for it, count in counts.items() if it.startswith("upstream_failures_total") and count} == set(expected)
    assert counts['dns_lookups_total{result="not_found"}'] >= 1
    assert counts['dns_lookups_total{result="found"}'] >= 4


def test_gauges_follow_a_websocket(router):
    gauges = ['open_websockets{route="app-proxy"}', 'open_requests{route="app-proxy"}']

    def connections():
        return sum(count for series, count in metrics().items() if series.startswith("open_connections"))

    with connect("ws://127.0.0.1:8080/app-proxy", proxy=None):
        wait_for_metrics(dict.fromkeys(gauges, 1))
        assert wait_for(lambda: connections() == 1, "one connection")
    wait_for_metrics(dict.fromkeys(gauges, 0))
    assert wait_for(lambda: connections() == 0, "no connection")


def test_reloads_are_counted_and_keep_the_counts(router, tmp_path):
    assert fetch("/app-proxy").status == 200
    rewrite(tmp_path, "routes: [")
    wait_for_metrics({"config_valid": 0, 'config_reloads_total{result="failure"}': 1})
    rewrite(tmp_path, configuration(troubled=False))
    wait_for_metrics({"config_valid": 1, 'config_reloads_total{result="success"}': 1})
    assert metrics()['requests_total{route="app-proxy",class="2xx"}'] == 1


def test_requests_choose_no_label(router):
    def send(word):
        headers = {**CREDENTIALS, "Host": f"{word}.example.com", "User-Agent": word, "X-Request-Id": word}
        paths = [f"/{word}", f"/app-proxy/{word}?{SECRET_QUERY}", f"/webhooks/{word}/{word}"]
        assert [fetch(path, headers, method=word.upper()).status for path in paths] == [404, 200, 502]

    send("stranger")
    wait_for(lambda: any(series.startswith("client_failures_total") for series in metrics()), "the refusal's count")
    before = set(metrics())
    for number in range(20):
        send(f"stranger{number}")
    assert set(metrics()) == before
    assert not re.search(f"stranger|{SECRET}", fetch("/metrics", port=ADMIN_PORT).text, re.IGNORECASE)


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
