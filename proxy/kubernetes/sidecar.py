"""The sidecar's container and volumes. A test holds them equal to the chart's."""

import re
from dataclasses import dataclass
from math import ceil
from typing import Any

from proxy.kubernetes.config import SECRET_FOLDER, SECRET_KEYS, PodConfig
from proxy.model import SetupError

NAME = "psp-proxy"
CONFIG_VOLUME, SECRET_VOLUME = "psp-proxy-config", "psp-proxy-secret"
IMAGE_USER = 65532
_CONFIG_FOLDER = "/etc/psp-proxy"
# Kubernetes gives an app 30 seconds by default, and the proxy needs 5 after its drain to record and exit.
_APP_SECONDS, _EXIT_SECONDS = 30, 5


@dataclass(frozen=True)
class Sidecar:
    config: PodConfig
    image: str
    secret: str
    renamed: dict[str, str]  # By PSP, the app's variable where it is not <NAME>_BASE_URL.

    def __post_init__(self) -> None:
        if unknown := self.renamed.keys() - self.config.base_urls.keys():
            raise SetupError(f"--base-url-env names {min(unknown)}, which is not a PSP of the config")
        if len(self.app_variables()) < len(self.config.base_urls):
            raise SetupError("two PSPs would share a variable; give one another with --base-url-env")

    @property
    def grace_period(self) -> int:
        return _APP_SECONDS + ceil(self.config.drain) + _EXIT_SECONDS

    def app_variables(self) -> dict[str, str]:
        return {
            self.renamed.get(psp, f"{re.sub('[.-]', '_', psp).upper()}_BASE_URL"): url
            for psp, url in self.config.base_urls.items()
        }

    def container(self, app: str) -> dict[str, Any]:
        mounts = [{"name": CONFIG_VOLUME, "mountPath": _CONFIG_FOLDER, "readOnly": True}]
        if self.config.mounts_secret:
            mounts.append({"name": SECRET_VOLUME, "mountPath": SECRET_FOLDER, "readOnly": True})
        return {
            "name": NAME,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "restartPolicy": "Always",
            "args": ["serve"],
            "env": self._env(app),
            "ports": [{"name": "psp-admin", "containerPort": self.config.admin.port}],
            "startupProbe": _probe("/readyz", periodSeconds=1, timeoutSeconds=1, failureThreshold=120),
            "readinessProbe": _probe("/readyz", periodSeconds=5, timeoutSeconds=3),
            "livenessProbe": _probe("/healthz", periodSeconds=10, timeoutSeconds=5, failureThreshold=6),
            "resources": {"requests": {"cpu": "20m", "memory": "96Mi"}, "limits": {"memory": "768Mi"}},
            "securityContext": {
                "runAsNonRoot": True,
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumeMounts": mounts,
        }

    def _env(self, app: str) -> list[dict[str, Any]]:
        admin = self.config.admin
        env: list[dict[str, Any]] = [
            {"name": "PSP_PROXY_CONFIG", "value": _CONFIG_FOLDER},
            {
                "name": "PSP_PROXY_ADMIN_URL",
                "value": f"{'[::1]' if admin.host == '::' else '127.0.0.1'}:{admin.port}",
            },
            {"name": "PSP_PROXY_STARTUP_CHECKSUM", "value": self.config.startup_checksum},
            {"name": "PSP_PROXY_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "PSP_PROXY_SERVICE", "value": f"{app}.$(PSP_PROXY_NAMESPACE)"},
            # The pod's shared memory outlasts a container's restart, and needs no volume.
            {"name": "PSP_PROXY_STATE_DIR", "value": "/dev/shm/psp-proxy"},
        ]
        given = {it["name"] for it in env}
        for name, needed in self.config.variables.items():
            source = {"name": self.secret, "key": SECRET_KEYS.get(name, name)}
            if name not in given:
                optional = {} if needed else {"optional": True}
                env.append({"name": name, "valueFrom": {"secretKeyRef": source | optional}})
        return env

    def config_data(self) -> dict[str, str]:
        data = {_key(path): text for path, text in self.config.files.items()}
        if len(data) < len(self.config.files):
            raise SetupError("two of the config's files would have one name in a ConfigMap; rename one")
        return data

    def volumes(self, config_map: str) -> list[dict[str, Any]]:
        source: dict[str, Any] = {"name": config_map}
        if any(_key(path) != path for path in self.config.files):
            source["items"] = [{"key": _key(path), "path": path} for path in self.config.files]
        volumes = [{"name": CONFIG_VOLUME, "configMap": source}]
        if self.config.mounts_secret:
            volumes.append({"name": SECRET_VOLUME, "secret": {"secretName": self.secret}})
        return volumes


def _probe(path: str, **timing: int) -> dict[str, Any]:
    return {"httpGet": {"path": path, "port": "psp-admin"}, **timing}


def _key(path: str) -> str:
    return re.sub(r"[^\w.-]", "_", path, flags=re.ASCII)
