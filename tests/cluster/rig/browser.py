"""A client that keeps cookies, and whose requests leave from the driver's pod."""

import io
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPMessage
from urllib.parse import urljoin, urlsplit
from urllib.response import addinfourl

from rig.load import Driver

MOST_REDIRECTS = 10


@dataclass(frozen=True)
class Page:
    url: str
    status: int
    text: str
    location: str | None


class ThroughDriver(urllib.request.BaseHandler):
    def __init__(self, driver: Driver, addresses: Mapping[str, str]) -> None:
        self.driver, self.addresses = driver, addresses

    def default_open(self, request: urllib.request.Request) -> addinfourl:
        url = urlsplit(request.full_url)
        address = self.addresses.get(f"{url.scheme}://{url.netloc}")
        assert address, f"the browser was sent to {request.full_url}, which no user can reach"
        order = {"url": f"http://{address}{request.selector}", "host": url.netloc, "seconds": 30}
        reply = self.driver.ask("fetch", order | {"headers": dict(request.header_items())})
        assert reply["status"], reply["text"]
        headers = HTTPMessage()
        for name, values in reply["headers"].items():
            for value in values:
                headers[name] = value
        return addinfourl(io.BytesIO(reply["text"].encode()), headers, request.full_url, reply["status"])


class Browser:
    """`addresses` has the Service behind each origin that it may visit. An https origin is asked without TLS."""

    def __init__(self, driver: Driver, addresses: Mapping[str, str]) -> None:
        self.opener = urllib.request.OpenerDirector()
        self.opener.add_handler(ThroughDriver(driver, addresses))
        self.opener.add_handler(urllib.request.HTTPCookieProcessor())

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> Page:
        """One request, as a script makes it."""
        reply = self.opener.open(urllib.request.Request(url, headers=dict(headers or {})))
        location = reply.headers["Location"]
        return Page(url, reply.status, reply.read().decode(), location and urljoin(url, location))

    def visit(self, url: str) -> list[Page]:
        """Loads a page, and gives every reply on the way to it."""
        pages: list[Page] = []
        for _ in range(MOST_REDIRECTS):
            page = self.get(url, {"Accept": "text/html"})
            pages.append(page)
            if page.location is None:
                return pages
            url = page.location
        raise AssertionError(f"the redirects do not end: {pages}")
