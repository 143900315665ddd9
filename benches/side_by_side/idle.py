"""How often a proxy wakes while it has no traffic and no connection."""

import contextlib
import re
import time
from collections.abc import Mapping
from pathlib import Path

from side_by_side.clients import opened
from side_by_side.contenders import Contender, Proxy, Setting, started
from side_by_side.stage import Origin, Stage

#: Longer than the router keeps an idle connection to an upstream.
SETTLE_SECONDS = 6
WATCH_SECONDS = 5


def wake_ups(stage: Stage, entries: Mapping[str, Contender]) -> dict[str, float]:
    """A second, by contender. Each has served one request, so that whatever starts on first use is running."""
    setting = Setting(stage, Origin.STAND_INS)
    with stage.start(setting.origin), contextlib.ExitStack() as stack:
        proxies = {
            name: stack.enter_context(started(contender, setting, number))
            for number, (name, contender) in enumerate(entries.items())
        }
        for proxy in proxies.values():
            with opened(proxy.port, 1, "/app-proxy/x?size=1KiB"):
                pass
        time.sleep(SETTLE_SECONDS)
        before = {name: _sleeps(proxy) for name, proxy in proxies.items()}
        time.sleep(WATCH_SECONDS)
        # A thread that has ended meanwhile takes its count with it, so each is compared with itself.
        return {
            name: sum(count - before[name].get(thread, 0) for thread, count in _sleeps(proxy).items()) / WATCH_SECONDS
            for name, proxy in proxies.items()
        }


def _sleeps(proxy: Proxy) -> dict[str, int]:
    """How often each thread has gone to sleep, which it does once after each wake-up."""
    counts = {}
    for thread in Path(f"/proc/{proxy.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            [count] = re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", (thread / "status").read_text(), re.MULTILINE)
            counts[thread.name] = int(count)
    return counts
