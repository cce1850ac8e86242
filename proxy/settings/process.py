"""The top of the config: what one proxy process listens on, stores in and reports to."""

import base64
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from proxy.settings.effort import Policy
from proxy.settings.fields import (
    Duration,
    InvalidKey,
    Listen,
    Model,
    Name,
    OneOrMoreStrings,
    PositiveDuration,
    Size,
    listed,
)
from proxy.settings.psp import Psp, SecretUrl, Tls
from proxy.syntax.units import Address

MIB = 1024**2


def _at_least(length: int) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        # A secret read from a file often ends in a newline that its other readers never see.
        text = secret.get_secret_value().strip()
        if len(text) < length:
            raise ValueError(f"needs {length} characters or more; make one with `openssl rand -hex 32`")
        return SecretStr(text)

    return AfterValidator(check)


class Sentinel(Model):
    service: str
    """The name under which the sentinels know the primary."""
    nodes: Annotated[tuple[Listen, ...], Field(min_length=1)]
    """The sentinels' addresses."""
    password: SecretStr | None = None
    """The sentinels' own password."""


class RedisTls(Tls):
    server_name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9.:_-]*$")] | None = None
    """The name that every node's certificate must bear, where nodes announce addresses that it lacks."""


class Redis(Model):
    """A URL alone may stand for this block."""

    url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    """`redis://` or `rediss://`, with any ACL user and password. With `sentinel`, its host is not used."""
    password_file: Path | None = None
    """Holds the password or token in place of `url`. It is read again for each new connection."""
    cluster: bool = False
    """`url` is a node of a Redis Cluster."""
    sentinel: Sentinel | None = None
    """Find the primary through Sentinel."""
    tls: RedisTls = RedisTls()
    """For `rediss://`."""
    prefix: Name = "psp-proxy"
    """Starts every Redis key. Fleets that share a Redis need different prefixes."""
    timeout: PositiveDuration = 1.0
    """How long Redis may take before it counts as down."""

    @field_validator("url")
    @classmethod
    def _is_redis(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        if not text.startswith(("redis://", "rediss://")):
            raise ValueError("write a URL such as redis://127.0.0.1:6379/0")
        try:
            parts = urlsplit(text)
            valid = (
                parts.port != 0
                and re.fullmatch(r"/?[0-9]*", parts.path)
                and "@" not in parts.query + parts.fragment
            )
        except ValueError:
            valid = False
        if not valid:
            raise ValueError(
                "write redis://user:password@host:port/0, and percent-encode / ? # [ ] in the password"
            )
        return SecretStr(text)

    @model_validator(mode="after")
    def _has_one_topology(self) -> Self:
        if self.cluster and self.sentinel:
            raise ValueError("give `cluster` or `sentinel`, not both")
        if self.password_file and urlsplit(self.url.get_secret_value()).password:
            raise InvalidKey("password_file", message="`url` has a password too; give one or the other")
        if not (self.sentinel or urlsplit(self.url.get_secret_value()).hostname):
            # redis-py would dial localhost, and each replica could end up with a store of its own.
            raise InvalidKey("url", message="the URL has no host; is a variable in it empty?")
        return self


def _webhook_key(secret: SecretStr) -> bytes:
    return base64.b64decode(secret.get_secret_value().strip().removeprefix("whsec_"), validate=True)


def _is_webhook_key(secret: SecretStr) -> SecretStr:
    try:
        size = len(_webhook_key(secret))
    except ValueError:
        size = 0
    if size < 24:
        raise ValueError("needs 24 or more bytes in base64; make one with `openssl rand -base64 32`")
    return secret


class Webhook(Model):
    url: SecretUrl
    """Receives the results that arrive after the caller has left."""
    secret: Annotated[
        tuple[Annotated[SecretStr, AfterValidator(_is_webhook_key)], ...],
        BeforeValidator(listed),
        Field(min_length=1),
        OneOrMoreStrings,
    ]
    """Signs them as Standard Webhooks specifies: 24 or more bytes in base64, with or without `whsec_`. With a
    list, each event carries a signature from every secret."""
    tls: Tls = Tls()
    """TLS towards the receiver."""

    @property
    def keys(self) -> list[bytes]:
        return [_webhook_key(secret) for secret in self.secret]


class Limits(Model):
    request_body: Size = 32 * MIB
    """The largest request body."""
    reply_body: Size = 32 * MIB
    """The largest reply body."""
    buffered: Size = 128 * MIB
    """Request bodies held at once by one replica, and as much again of replies being read."""
    client_timeout: PositiveDuration = 30.0
    """How long an app may take to send its request, or to read the reply."""


SHIPPED_POLICIES: dict[str, object] = {
    "high_value": {"defer": {"window": "5m", "base": "5s", "cap": "1m"}},
    "background": {"priority": "low"},
}


class Settings(Model):
    listen: Listen = Address("127.0.0.1", 8080)
    """Where apps reach every PSP, at `/<psp>/...`."""
    admin: Listen = Address("127.0.0.1", 9090)
    """Health, metrics, the dashboard and the admin API."""
    admin_token: Annotated[SecretStr, _at_least(16)] | None = None
    """Lets clients other than loopback ones use the dashboard and the admin API."""
    redis: Annotated[Redis, BeforeValidator(lambda it: {"url": it} if isinstance(it, str) else it)] | None = (
        None
    )
    """The fleet's store. Left out, one replica runs on a SQLite file in `state_dir`."""
    state_dir: Path = Path("state")
    """Holds the SQLite file, the generated secret key, and a marker that spares a killed replica its gap."""
    secret_key: Annotated[
        tuple[Annotated[SecretStr, _at_least(32)], ...], BeforeValidator(listed), OneOrMoreStrings
    ] = ()
    """Encrypts what is stored, and is required with Redis. In a list, the first encrypts and any decrypts."""
    service: Name | None = None
    """Names the app in records, events and logs. Only its own replicas run its calls and get its events.
    Left out, apps that share a Redis are told apart by their webhook's URL."""
    former_services: tuple[Name, ...] = ()
    """Services that this one has replaced. It finishes their calls and gets their events."""
    store_outage: Literal["send", "wait"] = "send"
    """While the store is down, whether payments that the PSP deduplicates go on without a record."""
    worker: bool = True
    """Whether this replica sends deferred calls, makes background status queries and delivers webhooks."""
    lease: PositiveDuration = 10.0
    """How long after a replica falls silent another takes over its calls."""
    drain: Duration = 25.0
    """How long calls in flight get to finish on SIGTERM."""
    limits: Limits = Limits()
    """Bounds on what apps and PSPs may send."""
    webhook: Webhook | None = None
    """Where late results go."""
    policies: Annotated[dict[Name, Policy], Field(validate_default=True)] = {}
    """By name. `high_value` and `background` are built in, and can be overridden setting by setting."""
    psps: Annotated[dict[Name, Psp], Field(min_length=1)]
    """By name. The name is the path prefix, and scopes everything that is stored."""

    @field_validator("policies")
    @classmethod
    def _add_shipped(cls, policies: dict[str, Policy]) -> dict[str, Policy]:
        merged = dict(policies)
        for name, source in SHIPPED_POLICIES.items():
            shipped, own = Policy.model_validate(source), policies.get(name, Policy())
            defer = shipped.defer.overridden_by(own.defer) if shipped.defer else own.defer
            merged[name] = shipped.overridden_by(own).model_copy(update={"defer": defer})
        return merged

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.redis and not self.secret_key:
            raise InvalidKey("redis", message="needs `secret_key` too; make one with `openssl rand -hex 32`")
        listeners: dict[tuple[str, ...], Address] = {("listen",): self.listen, ("admin",): self.admin}
        for name, psp in self.psps.items():
            if psp.listen:
                listeners["psps", name, "listen"] = psp.listen
            users: dict[tuple[str, ...], tuple[str, ...]] = {("policy",): psp.policy}
            users |= {("routes", title, "policy"): route.policy for title, route in psp.routes.items()}
            for policy, address in psp.policy_listen.items():
                listeners["psps", name, "policy_listen", policy] = address
            users |= {("policy_listen", policy): (policy,) for policy in psp.policy_listen}
            for user, names in users.items():
                if not self.policies.keys() >= set(names):
                    message = (
                        f"no such policy; choose from {', '.join(self.policies)}, or add it to `policies`"
                    )
                    raise InvalidKey("psps", name, *user, message=message)
        taken: dict[Address, tuple[str, ...]] = {}
        # A default comes first, so that the key that is blamed is one that was written.
        for key in sorted(listeners, key=lambda key: key[0] in self.model_fields_set):
            if listeners[key].port and (first := taken.setdefault(listeners[key], key)) != key:
                raise InvalidKey(*key, message=f"`{'.'.join(first)}` has the same address; pick another port")
        return self
