"""What a kubelet would do with a rendered pod: give the router its volumes and variables, in a root of its own."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import certificates
from harness.manifests import Object, of_kind, output, pod_of
from harness.process import Process
from harness.router import binary

CA_ROOTS = "etc/ssl/certs/ca-certificates.crt"
BINARY = "usr/local/bin/internal-router"


def copy_image_files(root: Path) -> None:
    """What the router needs of the files that the Dockerfile's build stage makes."""
    for source, path in [(binary(), BINARY), (f"/{CA_ROOTS}", CA_ROOTS)]:
        (root / path).parent.mkdir(parents=True)
        shutil.copy(source, root / path)


def copy_libraries(root: Path) -> None:
    """The image's binary needs none, but a debug build does."""
    listing = subprocess.run(["ldd", binary()], capture_output=True, text=True).stdout
    for library in re.findall(r"/(\S+) \(0x", listing):
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"/{library}", root / library)


def config_maps(objects: list[Object]) -> dict[str, dict[str, str]]:
    return {found["metadata"]["name"]: found["data"] for found in of_kind(objects, "ConfigMap")}


class RouterContainer:
    """The container `internal-router` of the pod in `objects`. Each Secret gets a certificate for its own name."""

    def __init__(self, objects: list[Object], root: Path) -> None:
        self.root = root
        self.user_options: list[str] = []
        self.pod = pod_of(objects)["spec"]
        containers = self.pod["containers"] + self.pod.get("initContainers", [])
        [self.spec] = [container for container in containers if container["name"] == "internal-router"]
        self.env: dict[str, str] = {}
        for source in self.spec.get("envFrom", []):
            if "configMapRef" in source:
                self.env |= config_maps(objects)[source["configMapRef"]["name"]]
        self.env |= {variable["name"]: variable["value"] for variable in self.spec["env"] if "value" in variable}
        self.ports = {port["name"]: port["containerPort"] for port in self.spec["ports"]}

        copy_image_files(root)
        copy_libraries(root)
        for name in ["etc/resolv.conf", "etc/hosts"]:
            shutil.copy(f"/{name}", root / name)
        self.authority = certificates.issue(root, "authority")
        self.update_volumes(objects)

    def update_volumes(self, objects: list[Object]) -> None:
        volumes = {volume["name"]: volume for volume in self.pod["volumes"]}
        for mount in self.spec["volumeMounts"]:
            assert "subPath" not in mount, "the kubelet would never update it"
            folder, volume = self.root / mount["mountPath"].lstrip("/"), volumes[mount["name"]]
            folder.mkdir(parents=True, exist_ok=True)
            if "secret" in volume:
                certificates.issue(folder, "tls", volume["secret"]["secretName"], issuer=self.authority)
                shutil.copy(self.authority.cert, folder / "ca.crt")
            elif "configMap" in volume:
                for name, text in config_maps(objects)[volume["configMap"]["name"]].items():
                    (self.root / "draft").write_text(text)
                    (self.root / "draft").replace(folder / name)

    def run_as(self, user: int, fs_group: int) -> None:
        """From now on the router is not root, and can write to its claimed volumes alone, through their group."""
        self.user_options = [f"--setuid={user}", f"--setgid={fs_group}"]
        self.root.chmod(0o755)
        claims = {volume["name"] for volume in self.pod["volumes"] if "persistentVolumeClaim" in volume}
        for mount in self.spec["volumeMounts"]:
            if mount["name"] in claims:
                folder = self.root / mount["mountPath"].lstrip("/")
                os.chown(folder, 0, fs_group)
                folder.chmod(0o2775)

    def command_line(self, *arguments: str) -> list[str | Path]:
        variables = [f"{name}={value}" for name, value in self.env.items()]
        # Like any container it has /dev, for /dev/urandom. The mount ends with the process.
        enter_root = 'mkdir -p "$0/dev" && mount --rbind /dev "$0/dev" && exec unshare --root "$0" "$@"'
        program = [*self.user_options, f"/{BINARY}", *arguments]
        return ["env", *variables, "unshare", "--mount", "sh", "-c", enter_root, self.root, *program]

    def exec(self, *arguments: str) -> str:
        """Like `kubectl exec … -- internal-router ARGUMENTS`."""
        return output(*self.command_line(*arguments))

    def serve(self, host: str = "127.0.0.1") -> Process:
        process = Process(self.command_line("serve"), self.root / "router.log")
        return process.wait_for_port(self.ports["http"], host)
