"""Runs the workloads on an instrumented router, for scripts/build-release."""

import signal

from side_by_side.contenders import CONTENDERS
from side_by_side.measure import running
from side_by_side.stage import Stage
from side_by_side.turns import Schedule, take_turns
from side_by_side.workloads import FEATURES, WORKLOADS

#: Left out, so that the benchmark has sizes, headers, timings and connection counts that the compiler has not seen.
HELD_OUT = {"sso", "small-json", "crowd", "webhook-slow", "workers", "api", "gitlab", "large-webhook", "asset"}
HELD_OUT |= {"busy", "sparse", *FEATURES}
TRAINED = ["router", "router-native", "router-admin"]


def train(stage: Stage) -> None:
    """The stand-ins are the same binary. They are killed, and so write no counts that would make their code hot."""
    for workload in (workload for key, workload in WORKLOADS.items() if key not in HELD_OUT):
        for name in [*TRAINED, "router-spool"] if "router-spool" in workload.contenders else TRAINED:
            with running(stage, workload, {name: CONTENDERS[name]}) as proxies:
                if failed := take_turns(workload, proxies, Schedule(1, 0.5))[name].failed:
                    raise RuntimeError(f"{name} failed {failed} requests in {workload.title!r}")
                # A process writes its counts as it exits, so it must not be killed.
                router = proxies[name].process.popen
                router.send_signal(signal.SIGINT)
                router.wait(20)
