"""Counts the user-space instructions that the router runs for a request, with callgrind.

The requests go one at a time, with the access log on. Counting begins after a warm-up, and covers all threads.
A profile names functions only if the binary was built with CARGO_PROFILE_RELEASE_STRIP=false.
"""

import argparse
import http.client
import re
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from side_by_side.contenders import Proxy, RouterContender, started
from side_by_side.loads import Wrk
from side_by_side.namespace import staged
from side_by_side.stage import RUNTIME_FILE, Stage
from side_by_side.workloads import WORKLOADS, Workload

ROUTERS = {"nginx": RouterContender(), "native": RouterContender(native=True)}
#: Enough to resolve names, fill the caches and have the upstream pass the drain check.
WARM_UP = 200
#: Access lines are written up to 100 ms late, and writing them is part of the cost.
LOG_DELAY_SECONDS = 0.2


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/instructions", description=__doc__)
    add = parser.add_argument
    choices = [key for key, it in WORKLOADS.items() if isinstance(it.load, Wrk) and not it.load.chunk]
    about = "those of benches/compare, such as small (the default), webhook, or connections for one per request"
    add("workloads", nargs="*", choices=choices, metavar="WORKLOAD", help=about)
    add("--file", choices=ROUTERS, help="only the nginx file, or only the native file")
    add("--requests", type=int, default=2000, help="how many are counted (default: 2000)")
    add("--keep", type=Path, metavar="DIR", help="save each profile as DIR/WORKLOAD-FILE.out, for callgrind_annotate")
    return parser.parse_args()


def send(connection: http.client.HTTPConnection, workload: Workload, count: int) -> None:
    load = workload.load
    assert isinstance(load, Wrk)
    method, body = ("POST", b"x" * load.body) if load.body else ("GET", None)
    for _ in range(count):
        connection.request(method, workload.path, body, load.headers)
        with connection.getresponse() as reply:
            reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{workload.title!r} got {reply.status}")
    time.sleep(LOG_DELAY_SECONDS)


def control(proxy: Proxy, option: str) -> None:
    subprocess.run(["callgrind_control", option, str(proxy.pid)], check=True, capture_output=True, timeout=60)


def profile(stage: Stage, workload: Workload, router: RouterContender, requests: int) -> Path:
    """Gives callgrind's output for those requests alone. The next call overwrites it."""
    output = stage.folder / "callgrind.out"
    launcher = ["valgrind", "--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={output}"]
    setting = workload.prepare(stage)
    with stage.start(workload.origin), started(replace(router, launcher=launcher), setting) as proxy:
        connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
        try:
            control(proxy, "--instr=on")
            send(connection, workload, WARM_UP)
            control(proxy, "--zero")
            send(connection, workload, requests)
            control(proxy, "--dump")
        except OSError as error:
            raise RuntimeError(f"the router has stopped answering: {proxy.process.output()[-3000:]}") from error
        finally:
            connection.close()
    return output.with_suffix(".out.1")


def main() -> None:
    options = parse()
    with staged(RUNTIME_FILE, "cubic", training=False) as stage:
        for key in options.workloads or ["small"]:
            for file in [options.file] if options.file else ROUTERS:
                output = profile(stage, WORKLOADS[key], ROUTERS[file], options.requests)
                [total] = re.findall(r"^totals: (\d+)", output.read_text(), re.MULTILINE)
                each = int(total) / options.requests
                print(f"{WORKLOADS[key].title}, {file} file: {each:,.0f} instructions", flush=True)
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    shutil.copy(output, options.keep / f"{key}-{file}.out")


if __name__ == "__main__":
    main()
