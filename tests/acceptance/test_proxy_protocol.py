"""`proxyProtocol` behind real HAProxy, which stands for a load balancer that passes TCP on."""

import contextlib
import http.client
import itertools
import ssl
import uuid
from dataclasses import dataclass

import pytest
from harness import certificates, network
from harness.fault_rig import ROUTES, Rig
from harness.haproxy import HaProxy
from harness.observed import Reply, access_line


@dataclass(frozen=True)
class Family:
    server: str
    balancer: str
    allowed_client: str
    other_client: str


IPV4 = Family("127.0.0.1", "127.0.7.1", "127.0.8.1", "127.0.9.1")
IPV6 = Family("::1", "fd00:7::1", "fd00:8::1", "fd00:9::1")
FAMILIES = {"IPv4": IPV4, "IPv6": IPV6}
ROUTER_PORTS = {"plain": 8080, "TLS": 8443}
# With a checksum, version 2 has a further field after the addresses, as it has from AWS's load balancer.
VERSIONS = {"v1": "send-proxy", "v2": "send-proxy-v2", "v2 with a checksum": "send-proxy-v2 proxy-v2-options crc32c"}
BALANCER_PORTS = dict(zip(itertools.product(VERSIONS, FAMILIES, ROUTER_PORTS), itertools.count(7000), strict=False))


def with_port(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def balancer_section(version, family_name, transport):
    family, port = FAMILIES[family_name], BALANCER_PORTS[version, family_name, transport]
    router = with_port(family.server, ROUTER_PORTS[transport])
    return f"""
        listen port-{port}
            bind {with_port(family.server, port)}
            server router {router} source {with_port(family.balancer, 0)} {VERSIONS[version]}
    """


class Site:
    """The router, with HAProxy before it."""

    def __init__(self, rig):
        for address in [IPV6.balancer, IPV6.allowed_client, IPV6.other_client]:
            network.add_address(address)
        authority = certificates.issue(rig.folder, "authority")
        certificate = certificates.issue(rig.folder, "router", IPV4.server, IPV6.server, issuer=authority)
        self.tls = ssl.create_default_context(cafile=authority.cert)
        secured = {"plain": {}, "TLS": {"tls": {"certificates": [certificate.setting]}}}
        listen = [
            {"address": with_port(family.server, port), "proxyProtocol": True, **secured[transport]}
            for family in FAMILIES.values()
            for transport, port in ROUTER_PORTS.items()
        ]
        allowed = [IPV4.allowed_client, IPV6.allowed_client]
        guarded = {**ROUTES[0], "name": "guarded", "prefix": "/guarded", "allowFrom": allowed}
        self.router = rig.router(
            listen=listen, trustedProxies=[IPV4.balancer, IPV6.balancer], routes=[*ROUTES, guarded]
        )
        sections = "".join(itertools.starmap(balancer_section, BALANCER_PORTS))
        rig.enter_context(HaProxy(rig.folder, sections, min(BALANCER_PORTS.values())))

    def ask(self, client, server, transport, path):
        """The reply, and the client that the log names."""
        request_id, options = uuid.uuid4().hex, {"timeout": 20, "source_address": (client, 0)}
        if transport == "TLS":
            connection = http.client.HTTPSConnection(*server, context=self.tls, **options)
        else:
            connection = http.client.HTTPConnection(*server, **options)
        with contextlib.closing(connection):
            connection.request("GET", path, headers={"X-Request-Id": request_id})
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        return reply, access_line(self.router, request_id)["client"]

    def assert_seen_as_themselves(self, family, port, transport):
        server = (family.server, port)
        reply, logged = self.ask(family.allowed_client, server, transport, "/guarded/forwarded")
        assert (reply.status, reply.text, logged) == (200, family.allowed_client, family.allowed_client)
        reply, logged = self.ask(family.other_client, server, transport, "/guarded/forwarded")
        assert (reply.status, logged) == (403, family.other_client)


@pytest.fixture(scope="module")
def site(tmp_path_factory, private_network):
    with Rig(tmp_path_factory.mktemp("proxy-protocol")) as rig:
        yield Site(rig)


@pytest.mark.parametrize(("version", "family", "transport"), BALANCER_PORTS)
def test_the_real_client_is_seen_behind_haproxy(site, version, family, transport):
    site.assert_seen_as_themselves(FAMILIES[family], BALANCER_PORTS[version, family, transport], transport)


@pytest.mark.parametrize("transport", ROUTER_PORTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_an_untrusted_peer_is_a_direct_client(site, family, transport):
    site.assert_seen_as_themselves(FAMILIES[family], ROUTER_PORTS[transport], transport)
