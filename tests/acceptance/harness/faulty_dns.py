"""A DNS server that can be made to fail."""

import contextlib
import socket
import threading
from typing import Literal, Self

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

HEADER_SIZE = 12


class FaultyDns:
    """Serves `records` (full name to IPv4 addresses) over UDP on port 53. Every other name gets NXDOMAIN."""

    def __init__(self, records: dict[str, list[str]], address: str = "127.0.0.1") -> None:
        self.records = records
        self.ttl = 30
        self.mode: Literal["answering", "silent", "servfail"] = "answering"
        self.queries = 0
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((address, 53))
        self.socket.settimeout(0.1)
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.serve, daemon=True)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.thread.join()
        self.socket.close()

    def serve(self) -> None:
        while not self.stopping.is_set():
            with contextlib.suppress(TimeoutError):
                query, client = self.socket.recvfrom(4096)
                self.queries += 1
                if self.mode != "silent":
                    self.socket.sendto(self.answer(query), client)

    def answer(self, query: bytes) -> bytes:
        if self.mode == "servfail":
            return error_reply(query, dns.rcode.SERVFAIL)
        addresses = self.records.get(name_in(query))
        if not addresses:
            return error_reply(query, dns.rcode.NXDOMAIN)
        reply = dns.message.make_response(dns.message.from_wire(query))
        question = reply.question[0]
        if question.rdtype == dns.rdatatype.A:
            reply.answer.append(dns.rrset.from_text_list(question.name, self.ttl, "IN", "A", addresses))
        return reply.to_wire()


# The next two work on the bytes, because dnspython would take minutes over a flood of made-up names.


def name_in(query: bytes) -> str:
    labels, at = [], HEADER_SIZE
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length])
        at += 1 + length
    return b".".join(labels).decode().lower()


def error_reply(query: bytes, code: dns.rcode.Rcode) -> bytes:
    """The query itself, with the flags of a recursive server's reply."""
    return query[:2] + bytes([0x81, 0x80 | code]) + query[4:]
