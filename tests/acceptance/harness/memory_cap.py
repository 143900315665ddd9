"""A pod's memory limit, as a cgroup below the one that the tests run in."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

CAP_MIB = 256


def own_cgroup() -> tuple[Path, str]:
    """This process's memory cgroup, and the name of the file that holds a limit in that version of cgroups."""
    paths = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in paths:
        return Path(f"/sys/fs/cgroup/memory{paths['memory']}"), "memory.limit_in_bytes"
    return Path(f"/sys/fs/cgroup{paths['']}"), "memory.max"


@contextlib.contextmanager
def memory_cap() -> Iterator[list[str]]:
    """A launcher that puts its program under the cap."""
    parent, limit_file = own_cgroup()
    with contextlib.ExitStack() as stack:
        try:
            group = tempfile.mkdtemp(prefix="internal-router-", dir=parent)
            stack.callback(os.rmdir, group)
            Path(group, limit_file).write_text(str(CAP_MIB << 20))
        except OSError as error:
            raise RuntimeError(
                f"this test needs a memory cgroup of its own, and cannot make one in {parent}: "
                "run it as root, or in a cgroup whose memory controller is delegated to you"
            ) from error
        yield ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', group]
