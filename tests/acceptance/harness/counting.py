"""An upstream that writes down every numbered request that reaches it, and misbehaves when asked."""

import asyncio
import collections
import contextlib
import itertools
import random
import socket
import threading
import time
from dataclasses import dataclass
from typing import Literal, Self

from aiohttp import web

PORT = 8000
EVENT_INTERVAL = 0.05
# It compresses well, but not to nothing.
JSON_BLOCK = b"".join(b'{"kind":"Pod","uid":"%x"}\n' % random.getrandbits(96) for _ in range(1500))


@dataclass(frozen=True)
class Delivery:
    number: int
    address: str
    time: float


class CountingUpstream:
    """Serves `address`, and adds to `deliveries`, which several upstreams may share.

    The last segment of the path chooses the behaviour: see the `on_` methods. Any other is a numbered request.
    """

    def __init__(
        self, address: str, deliveries: list[Delivery], *, port: int = PORT, idle_timeout: float = 3600
    ) -> None:
        self.address, self.port, self.idle_timeout = address, port, idle_timeout
        self.deliveries = deliveries
        self.reply_delay = 0.0
        self.sickness: Literal["answers 503", "hangs"] | None = None
        self.closes_idle_connections = False
        self.connections_closed = 0
        self.requests_begun: collections.Counter[web.RequestHandler] = collections.Counter()
        self.thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        listener = socket.create_server((self.address, self.port), backlog=4096)
        self.loop, self.stopping = asyncio.new_event_loop(), asyncio.Event()
        self.thread = threading.Thread(target=self.loop.run_until_complete, args=[self.serve(listener)], daemon=True)
        self.thread.start()

    def stop(self) -> None:
        """Closes the port and every connection at once, as the death of a process does."""
        if self.thread:
            self.loop.call_soon_threadsafe(self.stopping.set)
            self.thread.join()
            self.loop.close()
            self.thread = None

    async def serve(self, listener: socket.socket) -> None:
        # Its own limits on heads lie beyond the router's.
        server = web.Server(
            self.handle,
            handler_cancellation=True,
            keepalive_timeout=self.idle_timeout,
            max_line_size=1 << 20,
            max_field_size=1 << 20,
            max_headers=1000,
        )
        port = await self.loop.create_server(server, sock=listener, backlog=4096)
        await self.stopping.wait()
        port.close()
        port.abort_clients()
        await port.wait_closed()
        await server.shutdown(timeout=1)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "*":  # The router's drain check is no client's request.
            return web.Response()
        if self.sickness == "hangs":
            await self.stopping.wait()
        if self.sickness:
            return web.Response(status=503, text=f"{self.address} is sick")
        behaviour = getattr(self, "on_" + request.path.rpartition("/")[2], self.count)
        with contextlib.suppress(ConnectionError):
            response: web.StreamResponse = await behaviour(request)
            return response
        return web.Response()

    async def count(self, request: web.BaseRequest) -> web.StreamResponse:
        """Answers with the request's number and then its body."""
        body, number = await request.read(), request.path.rpartition("/")[2]
        self.deliveries.append(Delivery(int(number), self.address, time.monotonic()))
        if self.closes_idle_connections:
            self.requests_begun[request.protocol] += 1
            begun = self.requests_begun[request.protocol]
            # To the router this is a close that crossed its request on the wire, which chance alone rarely gives.
            if begun > 1 and random.random() < 0.1:
                self.close_if_idle(request.protocol, begun)
            elif random.random() < 0.3:
                self.loop.call_later(random.uniform(0.001, 0.02), self.close_if_idle, request.protocol, begun)
        await asyncio.sleep(self.reply_delay)
        return web.Response(body=number.encode() + body)

    def close_if_idle(self, connection: web.RequestHandler, begun: int) -> None:
        if connection.transport and self.requests_begun[connection] == begun:
            self.connections_closed += 1
            connection.transport.close()

    async def on_healthz(self, _: web.BaseRequest) -> web.StreamResponse:
        return web.Response(text="ok")

    async def on_forwarded(self, request: web.BaseRequest) -> web.StreamResponse:
        return web.Response(text=request.headers.get("X-Forwarded-For"))

    async def on_websocket(self, request: web.BaseRequest) -> web.StreamResponse:
        response = web.WebSocketResponse()
        await response.prepare(request)
        async for message in response:
            await response.send_str(message.data)
        return response

    async def on_events(self, request: web.BaseRequest) -> web.StreamResponse:
        response = await begin_stream(request, "text/event-stream")
        for number in itertools.count():
            await response.write(b"data: %d\n\n" % number)
            await asyncio.sleep(EVENT_INTERVAL)
        return response

    async def on_quiet(self, request: web.BaseRequest) -> web.StreamResponse:
        """One event and then none. The header keeps nginx from holding that event back."""
        response = await begin_stream(request, "text/event-stream", {"X-Accel-Buffering": "no"})
        await response.write(b"data: 0\n\n")
        await self.stopping.wait()
        return response

    async def on_json(self, _: web.BaseRequest) -> web.StreamResponse:
        return web.Response(body=JSON_BLOCK, content_type="application/json")

    async def on_watch(self, request: web.BaseRequest) -> web.StreamResponse:
        """The list of what exists, and then a change every two seconds."""
        response = await begin_stream(request, "application/json")
        await response.write(JSON_BLOCK)
        while True:
            await asyncio.sleep(2)
            await response.write(b'{"kind":"Change"}\n')

    async def on_endless(self, request: web.BaseRequest) -> web.StreamResponse:
        response = await begin_stream(request, "application/octet-stream")
        while True:
            await response.write(JSON_BLOCK)

    async def on_size(self, request: web.BaseRequest) -> web.StreamResponse:
        """Answers with the length of the body, without keeping it."""
        size = 0
        async for piece in request.content.iter_any():
            size += len(piece)
        return web.Response(text=str(size))

    async def on_cut(self, request: web.BaseRequest) -> web.StreamResponse:
        """Dies mid-reply. With `?length`, it had promised one."""
        promise = {"Content-Length": str(2 * len(JSON_BLOCK))} if "length" in request.query else {}
        response = await begin_stream(request, "application/json", promise)
        await response.write(JSON_BLOCK)
        await asyncio.sleep(0.1)
        assert request.transport
        request.transport.close()
        return response


async def begin_stream(
    request: web.BaseRequest, content_type: str, headers: dict[str, str] | None = None
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": content_type, **(headers or {})})
    await response.prepare(request)
    return response
