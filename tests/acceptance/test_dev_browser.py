"""`dev` with a real Vite app, and its inspector, in Chromium. The copied commands run in real shells."""

import hashlib
import hmac
import json
import os
import re
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from harness import network
from harness.browser import chromium
from harness.observed import ADMIN_PORT, SECRET, fetch
from harness.process import Process, wait_for
from harness.router import Router
from playwright.sync_api import expect

STATUS_PAGE = f"http://localhost:{ADMIN_PORT}/"
HOSTILE = "<img/src=x/onerror=alert(1)><script>alert(2)</script>"


def sign(body):
    return "sha256=" + hmac.new(b"shared with the sender", body, hashlib.sha256).hexdigest()


class Receiver(ThreadingHTTPServer):
    """The developer's own process, on port 3000. It takes only what is rightly signed."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append((self.command, self.path, self.headers, body))
            is_signed = self.headers["X-Hub-Signature-256"] == sign(body)
            self.send_response(200 if is_signed else 401)
            self.send_header("X-Note", HOSTILE)
            self.end_headers()
            self.wfile.write(json.dumps({"verified": is_signed, "note": HOSTILE}).encode())

        def __getattr__(self, name):
            if name.startswith("do_"):
                return self.answer
            raise AttributeError(name)

    def __init__(self):
        super().__init__(("127.0.0.1", 3000), self.Handler)
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home folder of its own, since both the authority and Chromium's trust are kept there."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("it's home")
        patch.setenv("HOME", str(folder))
        patch.delenv("XDG_DATA_HOME", raising=False)
        yield folder


@pytest.fixture(scope="module")
def router(private_network, home):
    network.replace_file(Path("/etc/hosts"), "127.0.0.1 localhost rebound.example\n::1 localhost\n")
    with Router("dev", "--https", "--route", "/hooks=3000", "--route", "/=5173", log=home / "dev.log") as started:
        wait_for(lambda: "prefix /hooks" in started.output(), "the table of routes")
        yield started


@pytest.fixture(scope="module")
def browser(router):
    """Chromium, which has been told to trust the authority with the very command that `dev` prints."""
    subprocess.run(["sh", "-c", re.search(r"Chrome +(.*)", router.output())[1]], check=True)
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    fetch("/inspector/requests", method="DELETE", port=ADMIN_PORT)
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        opened, complaints = context.new_page(), []
        opened.on("pageerror", lambda error: complaints.append(error.message))
        opened.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        yield opened
        assert complaints == []


@pytest.mark.parametrize(
    ("url", "vite_host"), [("http://localhost:8080", "::1"), ("https://localhost:8443", "127.0.0.1")]
)
def test_vite_reloads_a_module_in_place(page, tmp_path, url, vite_host):
    def write_module(text):
        (tmp_path / "draft").write_text(f"document.body.textContent = '{text}'; import.meta.hot.accept();")
        (tmp_path / "draft").replace(tmp_path / "main.js")

    (tmp_path / "index.html").write_text('<body><script type="module" src="/main.js"></script></body>')
    write_module("before")
    sockets = []
    page.on("websocket", lambda opened: sockets.append(opened.url))
    with Process(["vite", tmp_path, "--host", vite_host], tmp_path / "vite.log").wait_for_port(5173, vite_host):
        with page.expect_console_message(lambda message: "[vite] connected" in message.text):
            page.goto(url)
        expect(page.locator("body")).to_have_text("before")
        page.evaluate("window.survivor = true")
        write_module("after")
        expect(page.locator("body")).to_have_text("after")
        assert page.evaluate("window.survivor && isSecureContext")
        # Vite would go around a proxy that cannot carry its socket.
        assert [address.split("/?")[0] for address in sockets] == [url.replace("http", "ws")]


def copied_command(page):
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#inspector-result")).to_contain_text("Copied.")
    return page.evaluate("navigator.clipboard.readText()")


def test_a_signed_webhook_that_was_missed_is_found_and_sent_again(page):
    body = '{"ref":"refs/heads/main",  "pusher":{"name":"Zoë"}}\n'.encode()
    headers = {"X-Hub-Signature-256": sign(body), "Authorization": f"Bearer {SECRET}"}
    assert fetch("/hooks/github", headers, method="POST", body=body).status >= 502
    fetch("/healthz")

    page.goto(STATUS_PAGE)
    rows, detail = page.locator(".inspector-row"), page.locator("#inspector-detail")
    expect(rows).to_have_count(2)
    page.get_by_label("Filter requests").fill("post hooks -healthz")
    expect(rows).to_have_count(1)
    expect(detail).to_contain_text("refused")
    assert '{\n  "ref": "refs/heads/main",\n' in detail.inner_text()

    with Receiver() as receiver:
        page.get_by_role("button", name="Send again").click()
        expect(detail).to_contain_text('"verified": true')
        [(_, _, received, received_body)] = receiver.requests
        assert (received_body, received["Authorization"]) == (body, f"Bearer {SECRET}")
    assert SECRET not in page.content() + copied_command(page)
    page.get_by_role("button", name="Reveal secrets").click()
    expect(detail).to_contain_text(f"Bearer {SECRET}")
    assert f"Bearer {SECRET}" in copied_command(page)
    page.get_by_role("button", name="Mask secrets").click()
    expect(detail).not_to_contain_text(SECRET)

    fetch("/hooks/large", method="POST", body=b"x" * 100, headers={"Content-Length": str(2 << 20)})
    rows.filter(has_text="/hooks/large").click()
    expect(detail).to_contain_text("too large to keep")
    expect(page.get_by_role("button", name="Send again")).to_be_disabled()


def test_the_filter_knows_statuses_and_webhooks_and_clearing_it_deletes_nothing(page):
    fetch("/healthz")
    fetch("/hooks/a?limit=200", {"X-GitHub-Event": "push", "X-GitHub-Delivery": "72d3162e-cc78"})
    fetch("/hooks/b", {"X-GitHub-Event": "issues"})
    page.goto(STATUS_PAGE)
    targets, push, issues = page.locator(".inspector-row .inspector-target"), "/hooks/a?limit=200", "/hooks/b"
    found = {"-200": [issues, push], "200": ["/healthz"], "5xx": [issues, push], "72d3162e": [push], "issues": [issues]}
    for words, expected in found.items():
        page.get_by_label("Filter requests").fill(words)
        expect(targets).to_have_text(expected)
    page.get_by_role("button", name="Clear filter").click()
    expect(targets).to_have_count(3)
    page.get_by_role("button", name="Delete all requests").click()
    expect(targets).to_have_count(0)


@pytest.mark.parametrize("height", [740, 1400], ids=["scrolled", "whole"])
def test_send_again_sends_the_request_under_the_pointer_once(page, height):
    page.set_viewport_size({"width": 360, "height": height})
    for _ in range(5):
        fetch("/hooks/read", method="POST", body=b"x")
    page.goto(STATUS_PAGE)
    # The summary above the buttons loses a line when this route recovers.
    troubled = page.locator("#troubled")
    expect(troubled).to_contain_text("hooks")
    button = page.get_by_role("button", name="Send again")
    button.hover()
    box = button.bounding_box()
    with Receiver() as receiver:
        fetch("/hooks/later", method="POST", body=b"x")
        expect(page.locator(".inspector-row")).to_have_count(6)
        expect(troubled).not_to_contain_text("hooks")
        page.mouse.dblclick(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)
        expect(page.get_by_text("Sent again: 401")).to_be_in_viewport(ratio=0.99)
        assert [path for _, path, _, _ in receiver.requests] == ["/hooks/later", "/hooks/read"]


def test_a_held_key_sends_a_request_again_once(page):
    with Receiver() as receiver:
        fetch("/hooks/held", method="POST", body=b"x")
        page.goto(STATUS_PAGE)
        page.get_by_role("button", name="Send again").focus()
        page.keyboard.down("Enter")
        expect(page.get_by_text("Sent again: 401")).to_be_visible()
        for _ in range(5):
            page.keyboard.down("Enter")
            page.wait_for_timeout(100)
        assert len(receiver.requests) == 2


def test_a_restart_reveals_no_other_request(page, tmp_path):
    def start():
        arguments = ["--listen", "127.0.0.1:8180", "--admin", "127.0.0.1:8190", "--route", "/=3000"]
        return Router("dev", *arguments, log=tmp_path / "dev.log", port=8180)

    def send(path, secret):
        fetch(path, {"Authorization": f"Bearer {secret}"}, port=8180)

    rows, detail = page.locator(".inspector-row"), page.locator("#inspector-detail")
    with Receiver():
        with start():
            send("/one", "shown")
            send("/two", "shown")
            page.goto("http://127.0.0.1:8190/")
            page.get_by_role("button", name="Reveal secrets").click()
            expect(detail).to_contain_text("Bearer shown")
            page.mouse.move(0, 0)
            # The page must not see the new router while it is still empty.
            page.route("**/inspector/requests", lambda route: route.abort())
        with start():
            send("/three", SECRET)
            page.unroute("**/inspector/requests")
            expect(rows).to_have_count(1)
            send("/four", SECRET)
            expect(detail).to_contain_text("/four")
            assert SECRET not in page.content()


def test_the_list_is_one_tab_stop_with_arrow_keys(page):
    for number in range(70):
        fetch(f"/healthz?n={number}")
    page.goto(STATUS_PAGE)
    shown = page.locator("#inspector-detail .inspector-target")
    expect(shown).to_have_text("/healthz?n=69")
    page.get_by_role("button", name="Clear filter").focus()
    for key, number in [("Tab", 69), ("ArrowDown", 68), ("End", 0), ("ArrowUp", 1)]:
        page.keyboard.press(key)
        expect(shown).to_have_text(f"/healthz?n={number}")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Send again")).to_be_focused()


ATTACK = "'\"$(touch pwned)`touch pwned`;!! %s"


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("POST", f"@/etc/hostname {ATTACK} {HOSTILE}".encode()),
        ("PUT", b"-v \\' " + ATTACK.encode() + bytes(range(256)) + b"\n\n"),
        ("A'`true`&B", b"x" * 200_000),
    ],
    ids=["text", "binary", "long"],
)
def test_hostile_text_stays_text_on_the_page_and_in_a_shell(page, tmp_path, method, body):
    target = "/hooks/./a'$(touch)[1-3];!x?q=%3Cb%3E&{a,b}'"
    fields = {
        "Host": "$(touch${IFS}pwned).example",
        "X-Hub-Signature-256": sign(body),
        "X-'`true`": ATTACK + HOSTILE,
        "X-Bytes": f"é\t\u202e\\{ATTACK}",
        "X-Empty": "",
        "Content-Length": len(body),
    }
    head = f"{method} {target} HTTP/1.1\r\n" + "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    with Receiver() as receiver, socket.create_connection(("127.0.0.1", 8080)) as client:
        client.sendall(head.encode() + b"\r\n" + body)
        assert b" 200 " in client.recv(100)
        page.goto(STATUS_PAGE)
        expect(page.locator("#inspector-detail")).to_contain_text(f"x-note{HOSTILE}")
        command = copied_command(page)
        assert page.locator("#inspector :is(img, script)").count() == 0
        assert re.fullmatch(r"[ -~\n]+", command)

        # An interactive bash also expands history.
        for shell in [["dash"], ["bash", "--norc", "--noediting", "-i"]]:
            subprocess.run(shell, input=command + "\n", text=True, cwd=tmp_path, check=True, start_new_session=True)
        assert os.listdir(tmp_path) == []
        essences = [
            (verb, path, [headers[name] for name in [*fields, "Content-Type"]], content)
            for verb, path, headers, content in receiver.requests
        ]
        assert essences == [essences[0]] * 3


def test_a_command_for_https_trusts_the_authority(page):
    with Receiver() as receiver:
        page.goto("https://localhost:8443/hooks/page")
        page.goto(STATUS_PAGE)
        page.locator(".inspector-row", has_text="/hooks/page").click()
        expect(page.locator("#inspector-detail")).to_contain_text("HTTP/2.0 over TLS")
        subprocess.run(["sh", "-c", copied_command(page)], check=True)
        assert [path for _, path, _, _ in receiver.requests] == ["/hooks/page"] * 2


def test_https_covers_the_names_under_localhost(page):
    assert page.goto("https://api.localhost:8443/healthz").status == 200


def test_other_pages_can_neither_read_nor_trigger_the_inspector(page):
    with Receiver() as receiver:
        fetch("/hooks/private", method="POST", body=b"payload")
        [listed] = fetch("/inspector/requests", port=ADMIN_PORT).json()
        api = f"{STATUS_PAGE}inspector/requests"

        page.goto("http://localhost:8080/healthz")
        assert page.evaluate("url => fetch(url).then(() => 'read', () => 'blocked')", api) == "blocked"
        with page.expect_response(f"{api}/*/replay") as answer:
            post = "url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})"
            page.evaluate(post, f"{api}/{listed['id']}/replay")
        assert answer.value.status == 403

        # In a frame, a click could be steered. Importing the module waits until it has run.
        page.evaluate(
            "src => document.body.append(Object.assign(document.createElement('iframe'), {src}))", STATUS_PAGE
        )
        framed = page.frame_locator("iframe").locator("html")
        expect(framed).to_contain_text("prefix /hooks")
        framed.evaluate("() => import(location.href + 'inspector/inspector.js').then(() => {})")
        expect(framed.locator("link[href$='inspector.css'], #inspector-replay")).to_have_count(0)

        # This is the state that DNS rebinding leads to.
        assert page.goto(f"http://rebound.example:{ADMIN_PORT}/").status == 403
        assert len(receiver.requests) == 1
