"""Generated nginx files and requests, through real nginx and through the router. go/nginxdiff does the work."""

import json
import os
import re
import subprocess

import pytest
from harness import nginx
from harness.go_programs import go_program
from harness.router import ROOT

READER = ROOT / "src/config/source/nginx"
# What the router refuses on purpose, and the generator does not steer clear of.
REFUSALS = (
    "`location`: a location further out has the same path",
    "`rewrite`: after `break` in a server",
    "`break`: after `break` in a server",
    "`alias`: it cannot be used after a `rewrite` with `break`",
    "`alias`: a regex location that inherits it can use only named groups",
    "`proxy_pass`: $uri is not supported after a `rewrite`",
    "`server`: `underscores_in_headers` is on in another server",
)

# The run has a limit of its own, which grows with the number of files.
pytestmark = [pytest.mark.long, pytest.mark.timeout(0)]


@pytest.fixture(scope="module")
def run(request, tmp_path_factory):
    """What the generator has printed, and its summary."""
    count, first = request.config.getoption("--generated-files"), request.config.getoption("--first-generated-file")
    programs = [f"-nginx={nginx.binary()}", f"-mime-types={nginx.mime_types()}", f"-router={os.environ['TEST_BINARY']}"]
    command = [go_program("nginxdiff"), *programs, f"-files={count}", f"-first={first}"]
    folder = tmp_path_factory.mktemp("generated")
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True, timeout=240 + count / 5)
    report, _, last = done.stdout.rstrip().rpartition("\n")
    summary = json.loads(last)
    print({key: summary[key] for key in ("Files", "Requests", "Differing", "Refused", "Excused")})
    assert summary["Files"] == count
    return report, summary


def quoted(file, start, end):
    """The words in quotes in one part of a file of the reader."""
    part = (READER / file).read_text().split(start, 1)[1].split(end, 1)[0]
    words = set(re.findall(r'"([a-z][a-z0-9_]*)"', part))
    assert words, f"{file} has no words after {start}"
    return words


def parameters(file, directive):
    """Each parameter that the file's `match parameter(word)` has an arm for."""
    arms = re.findall(r'^\s*(\(".*?) (?:=>|if)', (READER / file).read_text(), re.MULTILINE)
    names = {name for arm in arms for part in re.findall(r"\(([^,]*),", arm) for name in re.findall(r'"(\w+)"', part)}
    assert names, f"{file} has no parameters"
    return {f"{directive} {name}" for name in names}


def test_every_difference_is_a_listed_one(run):
    report, summary = run
    assert summary["Differing"] == 0, report


def test_the_router_refuses_only_what_it_means_to(run):
    assert [reason for reason in run[1]["Refused"] if not reason.startswith(REFUSALS)] == []


def test_the_files_have_every_directive_parameter_and_variable_that_the_router_takes(run):
    covered = set(run[1]["Covered"])
    directives = (
        quoted("directives.rs", "static TABLE", "];\n\n") | quoted("tuning.rs", "const TUNING", "];") | {"include"}
    )
    directives |= set(
        re.findall(r'\("(\w+)", "\w+"\)', (READER / "tuning.rs").read_text().split("const SWITCHED_OFF")[1])
    )
    wanted = directives | {f"listen {name}" for name in quoted("listen.rs", "const IGNORED", "];\n")}
    for file, directive in [("listen", "listen"), ("upstream", "server"), ("limit", "limit_req"), ("resolver",) * 2]:
        wanted |= parameters(f"{file}.rs", directive)
    wanted |= {f"${name}" for name in quoted("variables.rs", "pub fn built_in", "_ => match")} | {"$server_name"}
    assert wanted - covered == set()

    modules = (READER / "tuning.rs").read_text().split("const MODULES")[1].split("];")[0]
    families = [f"${name}_" for name in quoted("variables.rs", "_ => match name", "};")]
    starts = [
        *re.findall(r'\("(\w+)",', modules),
        *families,
        "$upstream_http_",
        "$upstream_cookie_",
        "$upstream_status",
    ]
    assert [start for start in starts if not any(name.startswith(start) for name in covered)] == []
