"""Runs rendered containers as local processes, with their arguments, environment, ConfigMap and hooks.

Only addresses and mount paths are changed: every host becomes loopback, and every port a free one.
"""

import base64
import os
import re
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.deploy.chart import ROOT, Objects, run
from tests.support.polling import wait_until
from tests.support.redis_server import free_port
from tests.support.replica import fetch

IMAGE_ENV = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": str(ROOT),
}
IMAGE_ENTRYPOINT = ["psp-proxy"]
PORTS = r"\b(6379|18000|1808[01]|19090)\b"


class Node(ExitStack):
    def __init__(self, folder, objects, secrets=None, namespace="payments"):
        super().__init__()
        self.namespace = namespace
        self.folder, self.secrets, self.ports = folder, dict(secrets or {}), {}
        self.apply(objects)

    def apply(self, objects):
        text = re.sub(PORTS, lambda it: str(self.ports.setdefault(it[0], free_port())), objects.text)
        text = re.sub(r"0\.0\.0\.0|(?<=@)[\w-]+-redis", "127.0.0.1", text)
        text = re.sub(r" /(etc/psp-proxy|data|dev/shm)\b", lambda it: f" {self.mount(it[1])}", text)
        self.objects = Objects(text)
        for it in self.objects:
            if it["kind"] == "Secret":
                values = {key: base64.b64decode(value).decode() for key, value in it["data"].items()}
                self.secrets[it["metadata"]["name"]] = values
        config = next(
            it for it in self.objects if it["kind"] == "ConfigMap" and "psp-proxy" in it["metadata"]["name"]
        )
        self._project(config["data"], self.mount("etc/psp-proxy"))

    def mount(self, path):
        (self.folder / path).mkdir(parents=True, exist_ok=True)
        return self.folder / path

    def _project(self, files, mount):
        """As the kubelet does: each file is a link through `..data`, which is swapped in one step."""
        version = mount / f"..{uuid.uuid4().hex}"
        version.mkdir()
        for name, text in files.items():
            (version / name).write_text(text)
        (mount / "..data_tmp").symlink_to(version.name)
        (mount / "..data_tmp").replace(mount / "..data")
        for name in files:
            with suppress(FileExistsError):
                (mount / name).symlink_to(f"..data/{name}")

    def container(self, kind, name):
        return Container(self, self.objects.container(kind, name))


class Container:
    def __init__(self, node, spec):
        self.node, self.spec, self.env = node, spec, dict(IMAGE_ENV)
        self._log = node.folder / f"{spec['name']}.log"
        for it in spec.get("env", []):
            if "value" in it:
                self.env[it["name"]] = self._expand(it["value"])
            elif it["valueFrom"].get("fieldRef") == {"fieldPath": "metadata.namespace"}:
                self.env[it["name"]] = node.namespace
            else:
                source = it["valueFrom"]["secretKeyRef"]
                if source["key"] in node.secrets[source["name"]] or not source.get("optional"):
                    self.env[it["name"]] = node.secrets[source["name"]][source["key"]]

    def _expand(self, text):
        return re.sub(r"\$\((\w+)\)", lambda it: self.env.get(it[1], it[0]), text)

    def start(self, *extra):
        words = [*self.spec.get("command", IMAGE_ENTRYPOINT), *self.spec.get("args", []), *extra]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(self._expand, words)),
                env=self.env,
                stdout=log,
                stderr=log,
                cwd=self.node.mount("cwd"),
            )
        self.node.callback(self.process.wait)
        self.node.callback(self.process.kill)
        return self

    def log(self):
        return self._log.read_text()

    def exec(self, *command):
        return run(*command, env=self.env)

    def hook(self, name):
        return self.exec(*self.spec["lifecycle"][name]["exec"]["command"])

    def get(self, port_name, path):
        [port] = [it["containerPort"] for it in self.spec["ports"] if it["name"] == port_name]
        return fetch(f"http://127.0.0.1:{port}{path}").decode()

    def passes(self, probe):
        assert self.process.poll() is None, self.log()
        target = self.spec[probe]["httpGet"]
        with suppress(OSError):
            self.get(target["port"], target["path"])
            return True
        return False

    def wait_started(self):
        wait_until(lambda: self.passes("startupProbe"), pause=0.1)
        return self
