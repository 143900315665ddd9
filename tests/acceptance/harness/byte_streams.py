"""Generated HTTP/1 requests, byte by byte, each with the only meaning that an upstream may be given for it."""

import itertools
import random
from dataclasses import dataclass

#: Whatever has this in its target or as a header has escaped from a body, a trailer or another header.
SMUGGLED = "smuggled"
INNER = b"GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"
BODIES = [
    b"x",
    b'{"ref": "main"}',
    INNER,
    b"\r\n" + INNER,
    b"GET /smuggled HTTP/1.1\r\nX-Rest: ",
    b"0\r\n\r\n" + INNER,
    b"5\r\nhello\r\n0\r\n\r\n",
    b"POST /smuggled HTTP/1.1\r\nHost: a\r\nContent-Length: 500\r\n\r\n",
    b"-" * 20_000 + b"\r\n\r\n" + INNER,
]
#: Lines that are valid, though they resemble framing or invite a parser's mistake.
HARMLESS_LINES = [
    b"X-Empty:",
    b"X-Padded: \t a  b \t",
    b"x!#$%&'*+.^`|~: token",
    b"Content_Length: 7",
    b"Transfer_Encoding: chunked",
    b"X-Content-Length: 7",
    b"X-Quote: Transfer-Encoding: chunked",
    b"X-Latin: caf\xe9 \x85Smuggled: 1",
    b"Connection: keep-alive, Content-Length",
    b"Connection: Transfer-Encoding",
    b"TE: trailers",
    b"Trailer: X-Sum",
    b"X-Long: " + b"v" * 3000,
]
#: Lines that may be refused, dropped or mended, and that change nothing else about the request.
DOUBTFUL_LINES = [
    b"X-Folded: a\r\n Smuggled: 1",
    b"X-Return: a\rSmuggled: 1",
    b"X-Null: a\0Smuggled: 1",
    b"X-Feed: a\x0cSmuggled: 1",
    b"X(odd): 1",
    b"X Space: 1",
    b"X-Space : 1",
    b"X-Caf\xe9: 1",
    b": nameless",
    b"no colon",
    b"Trailer: X-Sum, Content-Length",
]
#: Framing on which parsers disagree. `%d` is the length of a body that is itself a request.
BROKEN_FRAMING = [
    b"Content-Length : %d",
    b"Content-Length\t: %d",
    b"X-Folded: a\r\nContent-Length:\r\n %d",
    b"Content-Length: +%d",
    b"Content-Length: -%d",
    b"Content-Length: 0x%d",
    b"Content-Length: 0 %d",
    b"Content-Length: 0, %d",
    b"Content-Length: 0\r\nContent-Length: %d",
    b"Content-Length: %d\r\nContent-Length: 0",
    b"Content-Length: 184467440737095516%d",
    b"Content-Length: %d\r\nTransfer-Encoding: identity",
    b"Content-Length: %d\r\nTransfer-Encoding: xchunked",
    b"Content-Length: %d\r\nTransfer-Encoding: chunked, identity",
    b"Content-Length: %d\r\nTransfer-Encoding : chunked",
    b"Content-Length: %d\r\nTransfer-Encoding: \x0bchunked",
]
BROKEN_CHUNKS = [
    b"0x2\r\nab\r\n0\r\n\r\n",
    b"+2\r\nab\r\n0\r\n\r\n",
    b"-2\r\nab\r\n0\r\n\r\n",
    b"2\r\nabcd\r\n0\r\n\r\n",
    b"2\r\nab0\r\n\r\n",
    b"2\rab\r\n0\r\n\r\n",
    b"\r\n\r\n",
    b"10000000000000002\r\nab\r\n0\r\n\r\n",
    b"2;a\nxx\r\n24\r\n0\r\n\r\n",
]
CHUNKED = b"Transfer-Encoding: chunked"


@dataclass(frozen=True)
class Request:
    #: It is the last segment of the path, and the value of `X-Name`.
    name: str
    method: str
    target: str
    #: `None` if the request has no meaning, and must not arrive whole.
    body: bytes | None
    wire: bytes
    #: Whether the router may refuse it, and close the connection.
    is_doubtful: bool


def stream(generator: random.Random, label: str) -> list[Request]:
    """The pipelined requests of one connection. Most streams have one that is doubtful."""
    count = generator.randint(1, 6)
    doubtful_at = generator.randrange(count) if generator.random() < 0.6 else None
    requests = [_request(generator, f"n{label}-{index}z", index == doubtful_at) for index in range(count)]
    name = f"n{label}-{count}z"
    return [
        *requests,
        Request(name, "GET", f"/{name}", b"", _head("GET", f"/{name}", name, [b"Connection: close"]), False),
    ]


def pieces(generator: random.Random, requests: list[Request]) -> list[bytes]:
    """The stream cut at arbitrary points, of which half are beside a line's end."""
    wire = b"".join(request.wire for request in requests)
    line_ends = [at for at, byte in enumerate(wire) if byte in b"\r\n"]
    count = generator.choice([0, 1, 3, 8])
    cuts = sorted({0, len(wire), *generator.sample(range(len(wire)), count), *generator.choices(line_ends, k=count)})
    return [wire[start:end] for start, end in itertools.pairwise(cuts)]


def _head(method: str, target: str, name: str, lines: list[bytes]) -> bytes:
    return b"\r\n".join([f"{method} {target} HTTP/1.1\r\nHost: a\r\nX-Name: {name}".encode(), *lines, b"", b""])


def _request(generator: random.Random, name: str, is_doubtful: bool) -> Request:
    method = generator.choice(["GET", "POST", "POST", "POST", "PUT", "PATCH", "DELETE"])
    target = f"/{name}" + generator.choice(["", "", "?a=%0d%0aSmuggle:%201", "?a=b%20HTTP/1.1"])
    lines = generator.sample(HARMLESS_LINES, generator.randint(0, 3))
    body: bytes | None
    body = data = generator.choice(BODIES)
    match generator.choice(["none", "length", "length", "chunks", "chunks"]):
        case "none":
            body, data, framing = b"", b"", generator.choice([[], [b"Content-Length: 0"]])
        case "length":
            framing = [generator.choice([b"Content-Length: %d", b"content-LENGTH:\t00%d "]) % len(data)]
        case _:
            body = generator.choice([data, data, data, b""])
            data, framing = _chunks(generator, body), [generator.choice([CHUNKED, b"transfer-encoding:\tChunked "])]
    doubts = ["line", "target", "bare LF", "empty line", "two lengths", "length and chunks", "framing", "chunks"]
    doubt = generator.choices(doubts, weights=[4, 1, 2, 1, 1, 2, 6, 4])[0] if is_doubtful else None
    match doubt:
        case "line":
            lines.append(generator.choice(DOUBTFUL_LINES))
        case "target":
            target = f"/{name}?a=" + generator.choice(["<b>", '"', "{|}", "\\"])
        case "two lengths":
            line = generator.choice([b"Content-Length: %d, %d", b"Content-Length: %d\r\nContent-Length: %d"])
            body, data, framing = INNER, INNER, [line % (len(INNER), len(INNER))]
        case "length and chunks":
            body, data, framing = INNER, _chunks(generator, INNER), [CHUNKED, b"Content-Length: 4"]
        case "framing":
            body, data, framing = None, INNER, [generator.choice(BROKEN_FRAMING) % len(INNER)]
        case "chunks":
            body, data, framing = None, generator.choice(BROKEN_CHUNKS) + INNER, [CHUNKED]
    head = _head(method, target, name, generator.sample(lines + framing, len(lines + framing)))
    if doubt == "bare LF":
        head = b"".join(line + generator.choice([b"\n", b"\r\n"]) for line in head.split(b"\r\n")[:-1])
    elif doubt == "empty line":
        head = b"\r\n" + head
    return Request(name, method, target, body, head + data, is_doubtful)


def _chunks(generator: random.Random, body: bytes) -> bytes:
    cuts = sorted({0, len(body), *(generator.randint(0, len(body)) for _ in range(generator.randint(0, 3)))})
    wire = b""
    for start, end in itertools.pairwise(cuts):
        size = generator.choice([b"%x", b"%X", b"000%x"]) % (end - start)
        wire += (
            size + generator.choice([b"", b"", b";a", b";a=b;c", b';a="0;\\" b"']) + b"\r\n" + body[start:end] + b"\r\n"
        )
    trailers = generator.choice([b"", b"", b"X-Sum: 1\r\n", b"Smuggled: 1\r\n", b"X-Sum: 1\r\nContent-Length: 9\r\n"])
    return wire + generator.choice([b"0", b"000", b"0;last"]) + b"\r\n" + trailers + b"\r\n"
