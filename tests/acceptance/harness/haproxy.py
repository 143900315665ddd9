"""Real HAProxy."""

from pathlib import Path

from harness.process import Process

DEFAULTS = """
global
    nbthread 1
    maxconn 200
defaults
    timeout connect 5s
    timeout client 30s
    timeout server 30s
"""


class HaProxy(Process):
    """HAProxy on `sections`, once it accepts connections on `port`."""

    def __init__(self, folder: Path, sections: str, port: int) -> None:
        file = folder / "haproxy.cfg"
        file.write_text(f"{DEFAULTS}{sections}\n")
        super().__init__(["haproxy", "-db", "-f", file], folder / "haproxy.log")
        self.wait_for_port(port)
