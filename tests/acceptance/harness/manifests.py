"""The objects that deploy/ renders to."""

import re
import subprocess
from pathlib import Path
from typing import Any

import yaml

from harness.router import ROOT

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/internal-router"
EVERYTHING = yaml.safe_load((ROOT / "tests/fixtures/chart/everything.yaml").read_text())
SPOOL = {"spool": {"enabled": True}}

type Object = dict[str, Any]


class Refused(Exception):
    """A program exited with an error, which is the message."""


def output(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise Refused(done.stdout + done.stderr)
    return done.stdout


def parse(text: str) -> list[Object]:
    return [document for document in yaml.safe_load_all(text) if document]


def helm(values: Object | None = None, release: str = "edge", *options: str | Path) -> list[Object]:
    text = yaml.safe_dump(values or {})
    return parse(output("helm", "template", release, CHART, *options, "--values", "-", stdin=text))


def webhook_release(*further_values: str) -> list[Object]:
    """The release of deploy/webhook-spool, with these other files of that folder."""
    files = [f"--values={DEPLOY / 'webhook-spool' / name}" for name in ["values.yaml", *further_values]]
    return helm({}, "webhooks", *files)


def guide_examples() -> list[str]:
    """The chart's values that the deployment guide shows."""
    return re.findall(r"(?s)```yaml\n(# my-values.yaml\n.*?)```", (ROOT / "docs/deployment.md").read_text())


def kustomize(folder: str) -> list[Object]:
    return parse(output("kustomize", "build", DEPLOY / "kustomize" / folder))


def of_kind(objects: list[Object], kind: str) -> list[Object]:
    return [found for found in objects if found["kind"] == kind]


def the(objects: list[Object], kind: str) -> Object:
    [found] = of_kind(objects, kind)
    return found


def pod_of(objects: list[Object]) -> Object:
    """The one Pod, or the one that the Deployment or the StatefulSet would make."""
    if of_kind(objects, "Pod"):
        return the(objects, "Pod")
    [workload] = of_kind(objects, "Deployment") + of_kind(objects, "StatefulSet")
    template = workload["spec"]["template"]
    metadata = {**template["metadata"], "name": workload["metadata"]["name"]}
    claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    spec = {**template["spec"], "volumes": template["spec"]["volumes"] + volumes}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
