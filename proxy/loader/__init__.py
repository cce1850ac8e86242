"""From YAML files to `Settings`: read, tidy, join the files, lay each PSP over its profile, validate."""

import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from proxy.loader.files import read_config
from proxy.loader.layering import lay_over
from proxy.loader.merging import join
from proxy.loader.problems import ConfigError, Place, Problem
from proxy.loader.profiles import read_profile
from proxy.loader.tidy import REPORTED, Tidier
from proxy.loader.tree import Block
from proxy.loader.validation import validate
from proxy.settings import Settings

__all__ = ["ConfigError", "load", "load_mapping", "resolve"]

_SERVICE_VARIABLE, _STATE_VARIABLE = "PSP_PROXY_SERVICE", "PSP_PROXY_STATE_DIR"


def load(path: Path, env: Mapping[str, str] | None = None) -> Settings:
    """A file or a folder. Raises ConfigError."""
    env = os.environ if env is None else env
    problems: list[Problem] = []
    tree = Block()
    for document in read_config(path, env, problems):
        join(tree, document, Settings, problems)
    if tree.get("service") is None and (service := env.get(_SERVICE_VARIABLE)):
        tree.put("service", _shortened(service), Place(_SERVICE_VARIABLE))
    if tree.get("state_dir") is None and (folder := env.get(_STATE_VARIABLE)):
        tree.put("state_dir", folder, Place(_STATE_VARIABLE))
    return resolve(tree, Place(str(path)), env, problems)


def _shortened(name: str) -> str:
    """A release's name and its namespace may each be as long as a whole name may."""
    return name if len(name) <= 63 else f"{name[:54]}-{sha256(name.encode()).hexdigest()[:8]}"


def load_mapping(data: Mapping[str, Any], env: Mapping[str, str] | None = None) -> Settings:
    """As `load`, for a config held in memory. Its paths are relative to the working directory."""
    env = os.environ if env is None else env
    problems: list[Problem] = []
    return resolve(
        Tidier(Path.cwd(), env, problems).document(data, Settings, Place()), Place(), env, problems
    )


def resolve(tree: Block, top: Place, env: Mapping[str, str], problems: list[Problem]) -> Settings:
    """A tidied tree. Raises ConfigError with `problems` and whatever else is wrong."""
    psps = tree.block("psps")
    for name, own in psps.blocks().items():
        if own.get("profile") is REPORTED:
            psps[name] = REPORTED
        elif own.get("profile") is not None:
            try:
                profile = read_profile(str(own["profile"]), own.places["profile"], env, problems)
                psps[name] = lay_over(profile, own, problems)
            except ConfigError as error:
                problems += error.problems
                psps[name] = REPORTED
        else:
            for key in ("environment", "host_prefix"):
                if own.get(key) is not None:
                    problems.append(Problem(own.places[key], "has no meaning without a `profile`"))
    return validate(Settings, tree, top, problems)
