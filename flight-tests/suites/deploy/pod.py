"""Runs a rendered pod with bubblewrap: its user, arguments, environment and volumes, on a read-only root."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.server import Server, Servers, binary, environment
from harness.tools import tool
from suites.deploy.chart import Objects

Secrets = Mapping[str, Mapping[str, str]]


class Pod:
    """`hosts` is all that the pod knows of names: its /etc/hosts."""

    def __init__(self, folder: Path, spec: Any, objects: Objects, secrets: Secrets, hosts: str = "") -> None:
        self.folder = folder
        [self.container] = spec["containers"]
        self.env = {"PATH": "/image:/usr/bin:/bin"} | _variables(self.container, secrets)
        security = spec["securityContext"]
        line = [str(tool("bwrap", "bubblewrap")), "--die-with-parent", "--unshare-user", "--cap-drop", "ALL"]
        line += ["--uid", str(security["runAsUser"]), "--gid", str(security["runAsGroup"])]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/proc", "/sys"):
            line += ["--ro-bind-try", path, path]
        line += ["--dev", "/dev", "--ro-bind", binary(), binary(), "--symlink", binary(), "/image/lancegate"]
        etc = {"hosts": hosts, "nsswitch.conf": "hosts: files\n", "host.conf": "multi on\n"}
        _write(folder / "etc", etc)
        for name in etc:
            line += ["--ro-bind", str(folder / "etc" / name), f"/etc/{name}"]
        for volume in spec["volumes"]:
            _write(folder / volume["name"], _files(volume, objects, secrets))
        for mount in self.container["volumeMounts"]:
            source = folder / mount["name"] / mount.get("subPath", "")
            source.mkdir(parents=True, exist_ok=True)
            line += ["--ro-bind" if mount.get("readOnly") else "--bind", str(source), mount["mountPath"]]
        assert self.container["securityContext"]["readOnlyRootFilesystem"]
        self.sandbox = [*line, "--remount-ro", "/", "--chdir", "/"]

    def start(self, serve: Servers) -> Server:
        command, *args = self.container["args"]
        return serve(command=command, args=args, listen=None, env=self.env, wrapper=self.sandbox)

    def run(self, command: Sequence[str], *, network: bool = True) -> subprocess.CompletedProcess[str]:
        line = [*self.sandbox, *([] if network else ["--unshare-net"]), *command]
        env = environment(self.folder, self.env)
        return subprocess.run(line, env=env, capture_output=True, text=True, timeout=90, check=False)


def terminate(server: Server) -> int:
    """Sends SIGTERM to the server inside the sandbox, which passes no signals on."""
    child = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()
    os.kill(int(child), signal.SIGTERM)
    return server.process.wait(60)


def _variables(container: Any, secrets: Secrets) -> dict[str, str]:
    env: dict[str, str] = {}
    for source in container.get("envFrom", []):
        env |= secrets[source["secretRef"]["name"]]
    for variable in container["env"]:
        reference = variable.get("valueFrom", {}).get("secretKeyRef")
        env[variable["name"]] = (
            secrets[reference["name"]][reference["key"]] if reference else variable["value"]
        )
    return env


def _files(volume: Any, objects: Objects, secrets: Secrets) -> Mapping[str, str]:
    if "configMap" in volume:
        return dict(objects["ConfigMap", volume["configMap"]["name"]]["data"])
    if "secret" not in volume:
        return {}
    secret = secrets[volume["secret"]["secretName"]]
    return {item["path"]: secret[item["key"]] for item in volume["secret"].get("items", [])} or secret


def _write(folder: Path, files: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
