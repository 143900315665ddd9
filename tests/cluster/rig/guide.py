"""An operator's shell, which runs the commands of a page of the manual as they stand there."""

import os
import re
import subprocess
from pathlib import Path

import yaml
from harness.router import ROOT

from rig.runtime import RUNTIME_CHART, Runtime

RELEASE = "cf-gitops-runtime"


class Guide:
    """The shell is in a folder with the operator's values, beside a runtime that has nginx."""

    def __init__(self, page: str, runtime: Runtime, folder: Path) -> None:
        self.page, self.runtime, self.folder = (ROOT / "docs" / page).read_text(), runtime, folder
        values = {"nginxFile": runtime.nginx_file}
        (folder / "values.yaml").write_text(yaml.safe_dump(values))
        (folder / "internal-router").symlink_to(os.path.abspath(os.environ["TEST_BINARY"]))
        runtime.namespace.install(RELEASE, RUNTIME_CHART, values)
        self.proxy = runtime.proxy("internal-router", "app=internal-router")

    def commands(self, heading: str) -> list[str]:
        [section] = re.findall(rf"(?ms)^## {re.escape(heading)}$(.*?)(?:^## |\Z)", self.page)
        return re.findall(r"(?s)```sh\n(.*?)```", section)

    def shell(self, *blocks: str) -> list[str]:
        """The command that runs these blocks in the operator's folder, on the test's chart and namespace."""
        script = "\n".join(blocks).replace("oci://quay.io/codefresh/gitops-runtime", str(RUNTIME_CHART))
        script = script.replace("-n codefresh", f"-n {self.runtime.namespace.name}")
        assert "codefresh" not in script.replace(str(RUNTIME_CHART), ""), "this would leave the test's namespace"
        variables = [f"PATH={self.folder}:{os.environ['PATH']}", "CHART_VERSION=0.0.1", "REVISION=1"]
        return ["env", f"--chdir={self.folder}", *variables, "bash", "-euo", "pipefail", "-c", script]

    def run(self, *blocks: str) -> str:
        done = subprocess.run(self.shell(*blocks), capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, "\n".join([*blocks, done.stdout, done.stderr])
        return done.stdout

    def edit(self, name: str, old: str, new: str) -> None:
        file = self.folder / name
        text = file.read_text()
        assert old in text, f"{name} has no {old}"
        file.write_text(text.replace(old, new))
