"""Real nginx, run on a template the way the nginx-unprivileged image runs it."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.process import Process, wait_for

LOG_FORMAT = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent" "$http_x_forwarded_for"'
)


class Nginx(Process):
    """nginx on `template`, once it accepts connections on `port`. Its access and error logs are in `log`.

    `prefix` goes before the command, for example `["taskset", "-c", "0"]`.
    """

    def __init__(
        self,
        template: Path,
        folder: Path,
        *,
        workers: int = 1,
        worker_connections: int = 1024,
        prefix: Sequence[str] = (),
        port: int = 8080,
        host: str = "127.0.0.1",
        env: Mapping[str, str] | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        text = _substitute(template, {**os.environ, **(env or {})})
        (folder / "default.conf").write_bytes(text)
        main = folder / "nginx.conf"
        is_whole = re.search(rb"^\s*http\s*\{", text, re.MULTILINE)
        main.write_text(
            _confined(text.decode(), folder) if is_whole else _main_file(folder, workers, worker_connections)
        )
        super().__init__([*prefix, binary(), "-e", "stderr", "-p", folder, "-c", main], folder / "nginx.log", env)
        self.wait_for_port(port, host)

    def stop(self) -> None:
        """Also waits for the workers, which hold the port for a moment after the master has gone."""
        workers = self.worker_pids() if self.popen.poll() is None else []
        super().stop()
        wait_for(lambda: all(map(_has_ended, workers)), "nginx's workers to end")

    def worker_pids(self) -> list[int]:
        """The processes that serve. `popen` is the master, which does not."""
        pid = self.popen.pid
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def _has_ended(pid: int) -> bool:
    """A zombie has closed its sockets. conda-forge's Python has no `os.pidfd_open` to wait with."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def binary() -> Path:
    """conda-forge's `bin/nginx` is a wrapper with options of its own. The program itself is in `sbin`."""
    found = shutil.which("nginx")
    if found is None:
        raise FileNotFoundError("nginx is not on PATH; tests/acceptance/run installs it")
    return Path(found).parents[1] / "sbin/nginx"


def _substitute(template: Path, env: Mapping[str, str]) -> bytes:
    """Like the image's entrypoint, replaces only the variables that are set, so that nginx's own survive."""
    names = " ".join(f"${{{name}}}" for name in env)
    done = subprocess.run(["envsubst", names], input=template.read_bytes(), env=env, capture_output=True, check=True)
    return done.stdout


def _process_settings(folder: Path, workers: int) -> str:
    """A user namespace may have no uid but root."""
    return f"daemon off; user root root; worker_processes {workers}; error_log stderr notice; pid {folder}/nginx.pid;"


def _temp_paths(folder: Path) -> str:
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    return " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)


def mime_types() -> Path:
    return binary().parents[1] / "etc/nginx/mime.types"


def _confined(text: str, folder: Path) -> str:
    """A whole nginx.conf that runs in the foreground, and writes nothing outside `folder`."""
    own = r"(?<![\w$])(user|pid|worker_processes|worker_rlimit_nofile|error_log|\w+_temp_path)\s+[^;\n]+;"
    text = re.sub(r"access_log\s+/[^\s;]+", "access_log /dev/stdout", re.sub(own, "", text))
    text = re.sub(r"^\s*http\s*\{", f"http {{ {_temp_paths(folder)}", text, count=1, flags=re.MULTILINE)
    if "access_log" not in text:
        text = text.replace("http {", "http { access_log /dev/stdout;", 1)
    return f"{_process_settings(folder, 1)}\n" + text.replace("/etc/nginx/mime.types", str(mime_types()))


def _main_file(folder: Path, workers: int, worker_connections: int) -> str:
    """The image's settings. Only the paths and the user differ."""
    return f"""
        {_process_settings(folder, workers)}
        events {{ worker_connections {worker_connections}; }}
        http {{
            {_temp_paths(folder)}
            include {mime_types()};
            default_type application/octet-stream;
            log_format main '{LOG_FORMAT}';
            access_log /dev/stdout main;
            sendfile on;
            keepalive_timeout 65;
            include {folder}/default.conf;
        }}
    """
