"""The status page, in Chromium."""

import contextlib
import re
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import yaml
from harness import certificates
from harness.browser import chromium
from harness.observed import (
    ADMIN_PORT,
    CREDENTIALS,
    MISSING,
    REFUSED,
    SECRET,
    SECRET_QUERY,
    STAND_INS,
    TROUBLES,
    Runtime,
    configuration,
    fetch,
    metrics,
    rewrite,
    serve,
)
from harness.process import wait_for
from harness.recorder import Journal, Recorder
from harness.router import command
from playwright.sync_api import expect

ADMIN = f"http://127.0.0.1:{ADMIN_PORT}/"
TITLES = {
    "dns_not_found": "Name not in DNS",
    "connection_refused": "Connection refused",
    "tls_failed": "TLS failed",
    "connect_timeout": "Connect timed out",
    "response_timeout": "Reply timed out",
}
PHONE = {"viewport": {"width": 360, "height": 740}}
HOSTILE = "<img/src=x/onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture(scope="module")
def browser(private_network, tmp_path_factory):
    with Runtime(tmp_path_factory.mktemp("runtime")), chromium() as started:
        yield started


@pytest.fixture
def router(browser, tmp_path):
    with serve(tmp_path) as started:
        yield started


def is_report(exchange):
    return exchange.url.endswith("status.json")


class Tab:
    """A page, with every request that it made and everything that it complained of."""

    def __init__(self, browser, url=ADMIN, **options):
        self.url, self.requests, self.complaints = url, [], []
        self.page = browser.new_page(**options)
        self.page.on("request", lambda request: self.requests.append((request.method, request.url)))
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(error.message))
        self.page.on("dialog", lambda dialog: (self.complaints.append(dialog.message), dialog.dismiss()))

    def __enter__(self):
        self.page.goto(self.url)
        expect(self.page.locator("#link")).to_have_text("Live")
        return self

    def __exit__(self, *_):
        self.page.close()

    def route(self, name):
        return self.page.locator(".route").filter(has=self.page.get_by_role("heading", name=name, exact=True))

    def state(self, name):
        return self.route(name).locator(".state")

    def search(self, text):
        self.page.get_by_label("Find a request").fill(text)
        return self.page.locator("#failures .failure")

    def next_report(self):
        """Waits until the page shows a report from after this call. It asks for one once it has shown the last."""
        called_ms = time.time() * 1000
        while (report := self.page.wait_for_event("response", is_report).json())["nowMs"] < called_ms:
            pass
        self.page.wait_for_event("request", is_report)
        return report

    def explain(self, path):
        self.page.get_by_label("Path or URL").fill(path)
        self.page.get_by_role("button", name="Explain").click()
        return self.page.locator("#answer")

    def is_clean(self):
        """It has only read, only from under its own URL, and without a complaint."""
        assert self.complaints == []
        assert [it for it in self.requests if it[0] != "GET" or not it[1].startswith(self.url)] == []
        return True


@pytest.fixture
def tab(browser, router):
    with Tab(browser) as opened:
        yield opened


def to_stand_in(name, **more):
    return {"name": name, "prefix": f"/{name}", "upstream": "http://argo-server:2746", **more}


def give_up_on(path, seconds):
    with socket.create_connection(("127.0.0.1", 8080), timeout=seconds) as client, pytest.raises(TimeoutError):
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        client.recv(1)


def reload_with(folder, **settings):
    before = fetch("/status.json", port=ADMIN_PORT).json()["config"]["reloads"]
    rewrite(folder, configuration(**settings))
    wait_for(lambda: fetch("/status.json", port=ADMIN_PORT).json()["config"]["reloads"] > before, "the reload")


def test_five_states_and_their_latencies_are_the_same_everywhere_and_after_a_reload(browser, tmp_path):
    states = {"a": "Healthy", "b": "Healthy", "c": "Slow", "d": "Hung", "e": "Failing", "f": "Recovered"}
    with (
        serve(tmp_path, routes=[to_stand_in(name) for name in states]) as router,
        Tab(browser) as tab,
        ThreadPoolExecutor() as clients,
    ):
        waits = [clients.submit(fetch, "/c?delay=11s"), clients.submit(give_up_on, "/d?delay=60s", 5)]
        for path in ["/a?delay=110ms", "/b?delay=200ms"] * 5 + ["/e?status=503", "/f?status=503"] * 20 + ["/f"]:
            fetch(path)
        expect(tab.page.locator(".failure", has_text="/e?")).to_contain_text("20 times")
        for wait in waits:
            wait.result()
        expect(tab.state("c")).to_have_text("Slow")

        for name in "abc":
            logged = wait_for(
                lambda name=name: [it["response_ms"] for it in router.json_lines() if it.get("route") == name], name
            )
            value, unit = re.search(r"p50\s([\d.]+)\s(m?s)", tab.route(name).locator(".overall").inner_text()).groups()
            assert float(value) * {"ms": 1, "s": 1000}[unit] == pytest.approx(statistics.median(logged), rel=0.1)
        expect(tab.route("c").locator("[data-key=latency] .aside")).to_have_text(re.compile(r"p50 1[012][\d.]* s"))
        expect(tab.route("d").locator(".overall")).to_be_empty()

        for _ in ["as it is", "after a reload"]:
            expect(tab.page.locator(".route:not(.minor) .state")).to_have_text(list(states.values()))
            expect(tab.route("d").locator(".trouble")).to_contain_text("No answer")
            expect(tab.route("d").locator(".address")).to_have_text(f"{STAND_INS}:2746 hung")
            expect(tab.page.locator(".headline")).to_have_text("3 routes need attention")
            tab.page.reload()
        for name, state in states.items():
            assert metrics()[f'route_health{{route="{name}",state="{state.lower()}"}}'] == 1
            probe = command("explain", "--probe", "--config", tmp_path / "router.yaml", f"/{name}")
            assert re.search(rf"^health: +{state.lower()}\b", probe.stdout, re.MULTILINE), probe.stdout
        assert tab.is_clean()


def test_a_route_stays_red_until_its_own_upstream_answers(browser, tmp_path):
    cors = {"origins": ["https://ui.example.com"]}
    routes = [
        {"name": "app", "prefix": "/app", "upstream": REFUSED.upstream, "corsOnError": cors},
        {"name": "events", "prefix": "/hooks/{source}", "upstream": "http://{source}"},
    ]
    with serve(tmp_path, routes=routes, timeouts={"refused": "100ms"}), Tab(browser) as tab:
        assert [fetch(path).status for path in ["/app", "/hooks/bravo", "/hooks/barvo", "/hooks/echo"]][:3] == [502] * 3
        preflight = {"Origin": "https://ui.example.com", "Access-Control-Request-Method": "GET"}
        assert fetch("/app", preflight, method="OPTIONS").status < 300
        tab.next_report()
        for name in ["app", "events"]:
            assert tab.state(name).inner_text() == "Failing"
            assert "Connection refused" in tab.route(name).locator(".trouble").inner_text()
        expect(tab.route("events").locator(".host")).to_have_text(["bravo:80", "echo:80"])

        with contextlib.ExitStack() as stack:
            stack.callback(Recorder("bravo", ("127.0.2.2", 80), Journal(), None).stop)
            fetch("/app")
            fetch("/hooks/bravo")
        expect(tab.page.locator(".route:not(.minor) .state")).to_have_text(["Recovered", "Recovered"])


def test_a_search_finds_any_recent_failure_by_id_or_path(tab):
    error = fetch("/bravo/first?page=1")
    first = error.headers["X-Request-Id"]
    fetch("/bravo/second")
    fetch("/workflows/missing?status=404", {"X-Request-Id": "users-own-id"})
    expect(tab.page.locator("#failures .failure")).to_have_count(2)
    expect(tab.search(first.upper()).locator(".request")).to_have_text(["GET /bravo/first?page=1"])
    tab.page.reload()
    expect(tab.page.locator("#failures .id")).to_have_text([first])
    expect(tab.search("/workflows/miss").locator(".id")).to_have_text(["users-own-id"])
    expect(tab.search(error.text).locator(".id")).to_have_text([first])
    expect(tab.search("never-seen")).to_have_count(0)
    expect(tab.page.locator("#found")).to_contain_text(re.compile(r"keeps nothing that matches\. It started at .*\d"))
    tab.search("").get_by_role("button", name="2 times").click()
    expect(tab.page.locator("#failures .request")).to_have_text(["GET /bravo/second", "GET /bravo/first?page=1"])
    assert tab.is_clean()


def test_further_failures_take_neither_the_focus_nor_a_selected_id(tab):
    def fail_in_turn(*paths):
        for path in paths:
            fetch(path)
        tab.next_report()

    ours, other = "/workflows/?status=500", "/app-proxy/?status=500"
    fail_in_turn(ours, ours, other)
    row = tab.page.locator("#failures .failure", has_text="/workflows/")
    row.get_by_role("button").focus()
    fail_in_turn(ours)
    expect(row.get_by_role("button", name="3 times")).to_be_focused()

    selected = row.locator(".id").inner_text()
    row.locator(".id").click()
    fail_in_turn(ours, other)
    assert tab.page.evaluate("getSelection().toString()") == row.locator(".id").inner_text() == selected
    tab.page.locator(".headline").click()
    expect(row).to_contain_text("4 times")


def test_requests_that_get_no_reply_have_a_rate_and_no_latency(browser, tmp_path):
    with serve(tmp_path, routes=[to_stand_in("app")]), Tab(browser) as tab, contextlib.ExitStack() as clients:
        rate, latency = (tab.route("app").locator(f"[data-key={key}] .value") for key in ["rate", "latency"])
        fetch("/app")
        expect(latency).to_contain_text("s")

        def shows_only_the_waiting():
            client = clients.enter_context(socket.create_connection(("127.0.0.1", 8080)))
            client.sendall(b"GET /app?delay=1h HTTP/1.1\r\nHost: x\r\n\r\n")
            time.sleep(0.2)
            return latency.inner_text() == "\N{EN DASH}" and rate.inner_text() != "0/s"

        wait_for(shows_only_the_waiting, "a rate without a latency")


def test_what_is_shown_follows_a_changed_and_a_removed_route(browser, tmp_path):
    moved, kept = to_stand_in("moved"), to_stand_in("kept")
    with serve(tmp_path, routes=[{**moved, "upstream": REFUSED.upstream}, kept]), Tab(browser) as tab:
        for path in ["/moved", *["/kept"] * 30]:
            fetch(path)
        trouble = tab.route("moved").locator(".trouble")
        expect(trouble).to_contain_text(REFUSED.address)
        expect(tab.explain("/moved")).to_contain_text(REFUSED.upstream)

        reload_with(tmp_path, routes=[moved])
        reload_with(tmp_path, routes=[moved, kept])
        fetch("/moved?status=500")
        fetch("/kept")
        tab.next_report()
        assert re.fullmatch(
            rf"Error reply .*{STAND_INS}:2746: it answered 500 [^:]*its log[^:]*", trouble.inner_text(), re.DOTALL
        )
        expect(tab.page.locator("#answer")).to_contain_text(moved["upstream"])
        expect(tab.page.locator(".subline")).to_have_text("33 requests since the router started")
        assert [it for it in tab.page.locator(".value, .total-rate").all_inner_texts() if "-" in it] == []


def test_many_routes_on_a_phone_leave_everything_within_reach(browser, tmp_path):
    routes = [to_stand_in(f"r{number}", prefix="/", hosts=[f"h{number}.example.com"]) for number in range(60)]
    with serve(tmp_path, routes=routes), Tab(browser, **PHONE) as tab:
        expect(tab.route("r1").locator(".match")).to_have_text("prefix / on h1.example.com")
        assert tab.page.locator("#requests").bounding_box()["y"] < PHONE["viewport"]["height"]

        tab.page.goto("about:blank")
        tab.page.goto(f"{ADMIN}#route-r50")
        expect(tab.page.locator(".route:target .name")).to_have_text("r50")
        expect(tab.route("r50")).to_be_in_viewport(ratio=0.99)

        def second_lines_are_labelled():
            fetch("/?status=404", {"Host": "h50.example.com"})
            labels = [label.inner_text() for label in tab.route("r50").locator(".aside:visible").all()]
            return [label.split()[0] for label in labels if label] == ["4xx", "p50"]

        wait_for(second_lines_are_labelled, "labels")
        for number in range(22):
            fetch("/?status=500", {"Host": f"h{number}.example.com"})
        expect(tab.page.locator("#troubled a")).to_have_count(22)
        tab.page.get_by_role("link", name="r21: Failing").click()
        expect(tab.page.locator(".route:target .name")).to_have_text("r21")

        rewrite(tmp_path, "routes: 1")
        expect(tab.page.locator(".notice", has_text="The last reload failed")).to_be_in_viewport()
        expect(tab.page).to_have_title(re.compile("^Reload failed"))
        tab.page.get_by_role("link", name="Requests").click()
        expect(tab.page.get_by_label("Find a request")).to_be_in_viewport(ratio=0.99)
        assert tab.page.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")


def test_lost_and_spooled_webhooks_are_shown_and_a_delivery_id_is_found(browser, tmp_path):
    routes = [
        {"name": "stored", "prefix": "/spooled", "upstream": REFUSED.upstream, "spool": True},
        {"name": "events", "prefix": "/direct", "upstream": REFUSED.upstream, "spool": False},
    ]
    spool = f"--spool={tmp_path / 'spool'}"
    with serve(tmp_path, spool, routes=routes, timeouts={"refused": "100ms"}), Tab(browser) as tab:
        expect(tab.page.locator("#spool")).to_contain_text("empty")
        sent = [("/spooled", "kept"), ("/direct", HOSTILE), ("/direct", "another")]
        hook = {"X-GitHub-Hook-ID": "12"}
        replies = [fetch(path, hook | {"X-GitHub-Delivery": name}, method="POST", body=b"{}") for path, name in sent]
        assert [reply.status for reply in replies] == [202, 502, 502]

        expect(tab.page.locator("#lost .delivery")).to_have_text(["another", HOSTILE])
        expect(tab.page.locator(".source")).to_have_text(re.compile(r"bravo:80 1 waiting; .* s ago .*refused"))
        expect(tab.page.locator("#troubled")).to_contain_text("2 webhooks lost lately")
        expect(tab.search("onerror").locator(".id")).to_have_text([replies[1].headers["X-Request-Id"]])
        expect(tab.search("kept").locator(".cause")).to_have_text(["Waiting webhook"])
        expect(tab.page.locator("#failures .request")).to_have_text("hook 12")
        assert command("spool", "drop", "1", spool).returncode == 0
        expect(tab.page.locator("#failures .message")).to_contain_text("dropped from the spool")
        tab.search("never-sent")
        expect(tab.page.locator("#found")).to_contain_text("keeps nothing that matches")
        assert tab.page.locator("body img, body script").count() == 0
        assert tab.is_clean()


def test_the_box_understands_what_people_type(browser, tmp_path):
    fault = {"error": {"status": 503, "share": "5%"}, "delay": {"duration": "2s", "share": "10%"}}
    with serve(tmp_path, routes=[to_stand_in("shop", hosts=["shop.example.com"], fault=fault)]), Tab(browser) as tab:
        answer = tab.explain("shop.example.com/shop/a b")
        expect(answer.locator("[data-key='read as']")).to_contain_text("/shop/a%20b, on the host shop.example.com")
        expect(answer.locator("[data-key=route] dd")).to_have_text("shop")
        expect(answer.locator("[data-key=fault]")).to_contain_text(re.compile("10% .* 2s; 5% get 503"))

        expect(tab.explain("http://other.example.com/shop").locator("[data-key=route] dd")).to_have_text("none")
        tab.page.get_by_label("Host").fill("shop.example.com")
        expect(tab.explain("http://other.example.com/shop").locator("[data-key=route] dd")).to_have_text("shop")


def test_a_certificate_near_its_end_is_announced(browser, tmp_path):
    pair = certificates.issue(tmp_path, "client", "client")
    route = to_stand_in("secure", upstream="https://charlie", tls={"insecure": True, "clientCertificate": pair.setting})
    with serve(tmp_path, routes=[route]), Tab(browser) as tab:
        expect(tab.page.locator("#configuration")).to_contain_text(f"{pair.cert} expires in")
        expect(tab.page.locator("#notices")).to_be_empty()

        def an_hour_before_the_end(request):
            report = request.fetch().json()
            request.fulfill(json={**report, "nowMs": report["certificates"][0]["expiresMs"] - 3_600_000})

        tab.page.route("**/status.json", an_hour_before_the_end)
        expect(tab.page.locator("#notices")).to_contain_text(f"about to expire. {pair.cert} expires in 60 min")
        tab.page.unroute_all(behavior="ignoreErrors")


def test_routes_show_their_addresses_and_live_charts(tab):
    for name in ["app-proxy", "workflows", "argocd"]:
        expect(tab.route(name).locator(".hosts")).to_contain_text(STAND_INS)
    card = tab.route("workflows")
    expect(card).to_contain_text("/workflows/")
    expect(card).to_contain_text("http://argo-server:2746")

    def charts_are_drawn():
        fetch("/workflows/?delay=30ms")
        fetch("/workflows/?status=500")
        lines = [line.get_attribute("d") for line in card.locator(".line").all()]
        values = " ".join(card.locator(".value").all_inner_texts())
        has_values = re.fullmatch(r"((0\.0*)?[1-9][\d.]*/s ){2}[\d.]+ m?s", values)
        is_flagged = card.locator(".state").inner_text() == "Degraded"
        return all("L" in line for line in lines) and has_values and is_flagged

    wait_for(charts_are_drawn, "lines and values for the rate, the errors and the latency")
    expect(tab.route("argocd").locator(".state")).to_have_text("Idle")
    expect(tab.route("argocd").locator(".value").first).to_have_text("0/s")
    assert tab.is_clean()


def test_the_page_alone_tells_the_failures_apart(tab):
    expect(tab.route(MISSING.route).locator(".cause")).to_have_text(TITLES[MISSING.cause])
    ids = {trouble: fetch(trouble.path).headers["X-Request-Id"] for trouble in TROUBLES}
    for trouble, request_id in ids.items():
        card, row = tab.route(trouble.route), tab.page.locator(".failure", has_text=request_id)
        expect(card.locator(".state")).to_have_text("Hung" if trouble.cause == "response_timeout" else "Failing")
        expect(row.locator(".status")).to_have_text(str(trouble.status))
        for place in (card.locator(".trouble"), row):
            expect(place).to_contain_text(trouble.address or trouble.route)
            assert [title for title in TITLES.values() if title in place.inner_text()] == [TITLES[trouble.cause]]
    expect(tab.page.locator(".headline")).to_have_text("5 routes need attention")
    tab.page.get_by_role("link", name="echo: Hung · Reply timed out").click()
    expect(tab.page.locator(".route:target .name")).to_have_text("echo")

    tab.page.set_viewport_size({"width": 360, "height": 740})
    assert tab.page.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")
    assert tab.is_clean()


def test_the_box_explains_a_path_and_sends_nothing(tab, router):
    answer = tab.explain("/workflows/api/v1/info")
    expect(answer.locator("[data-key=route]")).to_contain_text("workflows")
    expect(answer).to_contain_text("argo-server:2746/api/v1/info")
    expect(tab.explain("/webhooks/team/github")).to_contain_text("github-eventsource-svc.team.svc.cluster.local")
    expect(tab.explain("/nowhere")).to_contain_text("404")
    assert sum(fetch("/status.json", port=ADMIN_PORT).json()["byClass"]) == 0
    assert tab.is_clean()


def test_hostile_text_stays_text_and_credentials_stay_out(tab, tmp_path):
    target = f"{REFUSED.path}&'&lt;b&gt;{quote(HOSTILE)}"
    assert fetch(f"{target}&{SECRET_QUERY}", {**CREDENTIALS, "X-Request-Id": HOSTILE}).status == 502
    expect(tab.page.locator(".failure .id")).to_have_text(HOSTILE)
    expect(tab.page.locator(".failure .request")).to_contain_text(target)
    expect(tab.explain(f"/app-proxy?'&lt;b&gt;&{SECRET_QUERY}")).to_contain_text("'&lt;b&gt;&token=REDACTED")
    expect(tab.search(HOSTILE).locator(".id")).to_have_text([HOSTILE])
    rewrite(tmp_path, yaml.safe_dump({HOSTILE: 1}))
    expect(tab.page.locator("#notices")).to_contain_text(HOSTILE)

    assert tab.page.locator("body img, body script").count() == 0
    assert SECRET not in tab.page.content() + fetch("/status.json", port=ADMIN_PORT).text
    assert tab.is_clean()


def test_the_page_follows_reloads_and_says_when_the_router_is_gone(tab, router, tmp_path):
    facts, notices = tab.page.locator("#configuration"), tab.page.locator("#notices")
    expect(facts).to_contain_text(str(tmp_path / "router.yaml"))
    expect(facts).to_contain_text("none yet")
    rewrite(tmp_path, configuration(troubled=False))
    expect(facts).to_contain_text("1 in all")
    expect(tab.route(REFUSED.route)).to_have_count(0)
    assert tab.is_clean()

    rate = tab.route("workflows").locator("[data-key=rate]")
    fetch("/workflows/")
    expect(rate.locator(".scale")).not_to_be_empty()
    router.stop()
    expect(notices).to_contain_text("Cannot reach the router")
    down_at = time.time()
    with serve(tmp_path):
        expect(notices).to_have_text(re.compile(r"^The router has restarted[^.]*\. Counts .* since .*\d.*\.$"))
        expect(tab.route(REFUSED.route)).to_be_visible()

        # The page gets no further report, so that the chart holds still under the pointer.
        tab.next_report()
        last = tab.next_report()
        tab.page.route("**/status.json", lambda request: request.fulfill(json=last))
        box, span = rate.locator(".plot").bounding_box(), tab.page.locator("#span").inner_text()
        age = (last["nowMs"] / 1000 - down_at) / int(span.split()[1])
        rate.locator(".plot").hover(position={"x": box["width"] * (1 - age), "y": 5})
        expect(tab.page.locator("#span")).to_contain_text("values of")
        expect(rate.locator(".value")).to_have_text("\N{EN DASH}")
        tab.page.unroute_all(behavior="ignoreErrors")


@pytest.mark.parametrize("strip", [True, False])
def test_it_works_under_a_prefix(browser, tmp_path, strip):
    route = {"name": "monitoring", "prefix": "/monitoring/", "stripPrefix": strip, "upstream": ADMIN.rstrip("/")}
    url = "http://127.0.0.1:8080/monitoring/"
    with serve(tmp_path, routes=[route]), Tab(browser, url, color_scheme="dark") as tab:
        expect(tab.route("monitoring")).to_be_visible()
        expect(tab.explain("/monitoring/x").locator("[data-key=route]")).to_contain_text("monitoring")
        assert tab.page.get_by_role("link", name="Metrics").evaluate("link => link.href") == f"{url}metrics"
        assert ("GET", f"{url}status.css") in tab.requests
        assert tab.is_clean()


def test_the_admin_port_only_reads(router):
    for method in ["POST", "PUT", "PATCH", "DELETE"]:
        assert fetch("/status.json", method=method, port=ADMIN_PORT).status == 405
    assert "default-src 'none'" in fetch("/", port=ADMIN_PORT).headers["Content-Security-Policy"]
