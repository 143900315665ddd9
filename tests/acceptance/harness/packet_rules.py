"""What kube-proxy does to packets, done with nftables in the test's own network."""

import contextlib
import subprocess
from collections.abc import Iterator, Sequence


def nft(script: str) -> None:
    """The script applies as a whole, so no packet sees half of it."""
    subprocess.run(["nft", "--file", "-"], input=script, text=True, check=True)


@contextlib.contextmanager
def _on_new_connections(address: str, *verdicts: str) -> Iterator[None]:
    rules = "".join(f"ip daddr {address} tcp flags syn {verdict}; " for verdict in verdicts)
    nft(f"table ip connecting {{ chain output {{ type filter hook output priority 0; {rules}}}; }}")
    try:
        yield
    finally:
        nft("delete table ip connecting")


def dropping(address: str) -> contextlib.AbstractContextManager[None]:
    """New connections to `address` get no answer, like those to a deleted Service."""
    return _on_new_connections(address, "drop")


def without_pods(address: str) -> contextlib.AbstractContextManager[None]:
    """One new connection a second is refused, and the others get no answer."""
    return _on_new_connections(address, "limit rate 1/second burst 1 packets reject with tcp reset", "drop")


def vanish(address: str) -> None:
    """From now on nothing reaches `address` or comes from it, as when a node dies.

    Packets to it are dropped as they arrive, because the kernel would tell the sender of a drop on the way out.
    """
    arriving = f"chain input {{ type filter hook input priority 0; ip daddr {address} drop; }}"
    leaving = f"chain output {{ type filter hook output priority 0; ip saddr {address} drop; }}"
    nft(f"table ip vanished {{ {arriving}; {leaving}; }}")


class Service:
    """An address whose connections go to each backend in turn. An open connection stays with its backend."""

    def __init__(self, address: str, backends: Sequence[str]) -> None:
        self.address = address
        nft("table ip service { chain output { type nat hook output priority -100; }; }")
        self.set_backends(backends)

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        nft("delete table ip service")

    def set_backends(self, backends: Sequence[str]) -> None:
        turns = ", ".join(f"{turn}: {backend}" for turn, backend in enumerate(backends))
        rule = f"ip daddr {self.address} dnat to numgen inc mod {len(backends)} map {{ {turns} }}"
        nft(f"flush chain ip service output\nadd rule ip service output {rule}")
