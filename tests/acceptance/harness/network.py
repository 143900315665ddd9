"""A private network namespace with a resolv.conf of its own, so that nothing can reach another machine."""

import os
import subprocess
import tempfile
from pathlib import Path


def enter() -> None:
    """Moves this thread, and the threads and processes that it starts from now on, into new namespaces."""
    os.unshare(os.CLONE_NEWNET | os.CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    replace_file(Path("/etc/hosts"), "127.0.0.1 localhost\n::1 localhost\n")
    set_resolv_conf("127.0.0.1")


def add_address(address: str) -> None:
    """Gives loopback one more address. All of 127.0.0.0/8 is there already; IPv6 addresses need this."""
    subprocess.run(["ip", "address", "replace", address, "dev", "lo", *(["nodad"] * (":" in address))], check=True)


def replace_file(path: Path, text: str) -> None:
    """Mounts other contents over a file, in this namespace alone."""
    with tempfile.NamedTemporaryFile("w") as replacement:
        replacement.write(text)
        replacement.flush()
        os.chmod(replacement.name, 0o644)
        # An earlier replacement has lost its name, and nothing can be mounted on such a file.
        if Path(path).stat().st_nlink == 0:
            subprocess.run(["umount", path], check=True)
        subprocess.run(["mount", "--bind", replacement.name, path], check=True)


def set_resolv_conf(server: str, namespace: str = "runtime", domain: str = "cluster.local") -> None:
    """The resolv.conf of a pod in `namespace`."""
    search = f"{namespace}.svc.{domain} svc.{domain} {domain}"
    replace_file(Path("/etc/resolv.conf"), f"nameserver {server}\nsearch {search}\noptions ndots:5\n")


def limit_local_ports(count: int) -> None:
    """Leaves this many ports for the connections to any one address."""
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text(f"40000 {40000 + count - 1}")
