"""A kind of request to a PSP, and what is done when its outcome is unknown."""

import re
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from proxy.settings.effort import Defer, Retry
from proxy.settings.errors import Errors
from proxy.settings.fields import (
    Body,
    BodyPath,
    Endpoints,
    FoundPath,
    Guard,
    HeaderName,
    HeaderText,
    HeaderValue,
    HttpStatus,
    InvalidKey,
    Model,
    Name,
    OneOrMoreStrings,
    PositiveDuration,
    Rate,
    ReplyPath,
    RequestPath,
    Text,
    holes_start_with,
    listed,
)
from proxy.settings.rule import Match, Rule
from proxy.syntax.expression import Expression
from proxy.syntax.template import Template

PolicyNames = Annotated[tuple[Name, ...], BeforeValidator(listed), OneOrMoreStrings]


class Idempotency(Model):
    """The PSP deduplicates this route."""

    header: HeaderName | None = None
    """The header that carries the PSP's idempotency key."""
    field: BodyPath | None = None
    """Or the path to it in the body."""
    retention: PositiveDuration
    """How long the PSP remembers an idempotency key. Nothing is resent later than this."""
    add: bool = True
    """Add an idempotency key where it is missing, as a header or a top-level JSON or form field. Set `false`
    if requests are signed."""
    per_route: bool = False
    """The PSP lets one idempotency key be used once on each kind of call."""
    refuses_changed_body: bool = False
    """The PSP refuses a known idempotency key with another body, so such a call is passed on for the PSP's
    own error."""
    forgets_after_error: bool = False
    """The PSP may forget an idempotency key once it has answered it with a 5xx. Nothing is resent under the
    key after such a reply. A lost reply is not taken for one, but the status query is tried before its
    resend."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.header is None) == (self.field is None):
            raise ValueError("give one of `header` and `field`; to replace a profile's, set that one to null")
        return self


class Auth(Model):
    """Credentials or a signature for status queries, where the caller's headers will not do."""

    headers: dict[HeaderName, Annotated[HeaderText, holes_start_with("secrets", "query", "nonce", "now")]]
    """Templates over `secrets`, `query` (`method`, `path`, `target`, `body`), `nonce` and `now`."""
    secrets: dict[Name, SecretStr | None] = {}
    """Values for the templates. While one is null, queries that use this `auth` are off."""

    @model_validator(mode="after")
    def _has_its_secrets(self) -> Self:
        for name, template in self.headers.items():
            for root, *rest in (path for hole in template.holes() for path in hole.paths()):
                if root == "secrets" and rest and rest[0] not in self.secrets:
                    raise InvalidKey("headers", name, message=f"`secrets` has no `{rest[0]}`; add it")
        return self


class QueryAnswer(Model):
    """Turns the payment that was found into the reply that the original call would have had."""

    when: Match | None = None
    """A condition on the payment, as `body`."""
    status: HttpStatus = 200
    """The reply's status."""
    body: FoundPath | None = None
    """An expression over `found` that gives the JSON body. By default, the payment itself."""
    text: Annotated[Body, holes_start_with("found", "reply")] | None = None
    """In place of `body`, a template over `found`, escaped for `content_type`."""
    content_type: HeaderValue | None = None
    """The answer's type. By default, that of the query's reply."""


class StatusQuery(Model):
    request: Annotated[Text, holes_start_with("request")]
    """A method and a target, such as `GET /charges?reference={request.body.reference}`."""
    headers: dict[HeaderName, Annotated[HeaderText, holes_start_with("request")]] = {}
    """Headers to set, over the caller's."""
    body: Annotated[Body, holes_start_with("request")] | None = None
    """A mapping is sent as JSON. Text is escaped for the `Content-Type` in `headers`."""
    auth: Name | None = None
    """An entry of the PSP's `auth`, whose headers replace the caller's of the same name."""
    pick: BodyPath | None = None
    """The path to the payment, or the list of payments, in the reply. By default, the whole body."""
    same: Annotated[dict[BodyPath, RequestPath], Field(min_length=1)]
    """What makes a payment this call's: a path into the payment, and the value that it must have."""
    created: BodyPath | None = None
    """The path to the payment's creation time: Unix seconds or milliseconds, or ISO 8601 with a zone."""
    by_reference: bool = False
    """It looks up the merchant's reference, so without `created` it needs `unique_references`."""
    absent: Match | None = None
    """The reply that says that there is no such payment."""
    absent_after: PositiveDuration | None = None
    """Longer than the PSP's processing plus its index lag. Without it, nothing is resent on absence."""
    answers: tuple[QueryAnswer, ...] = ()
    """The first that fits shapes the answer. By default, 200 with the payment as the body."""

    @field_validator("request")
    @classmethod
    def _is_a_request_line(cls, template: Template) -> Template:
        if not re.fullmatch(r"(GET|POST) /[!-~]*", re.sub(r"\{[^{}]*\}", "x", template.text)):
            raise ValueError(
                "write GET or POST and a target with no spaces, such as GET /charges/{request.params.id}"
            )
        return template

    @model_validator(mode="after")
    def _can_see_absence(self) -> Self:
        if self.absent_after and not self.absent:
            raise ValueError("`absent_after` needs `absent`, the reply that says there is no such payment")
        if self.absent:
            self.absent.check_for("reply")
            if not self.absent.status or not self.absent.status.codes <= {
                *range(200, 300),
                400,
                404,
                410,
                422,
            }:
                raise ValueError(
                    "`absent` needs a `status` of 2xx, 400, 404, 410 or 422: a failed query proves nothing"
                )
            if not (self.absent.body or self.absent.headers) and 200 in self.absent.status.codes:
                raise ValueError("a 200 alone does not show absence; add `body` to `absent`")
        return self


class RequestGuard(Model):
    when: Match
    """What shows that the PSP would refuse a repeat of this request, such as a one-time token."""
    guard: Guard
    """As the route's `guard`."""


class Route(Model):
    match: Endpoints
    """A method and a path, or a list of them. The most specific match wins."""
    when: Match | None = None
    """Tells apart routes on one path, by the request's headers, query or body."""
    safe: bool = False
    """It changes nothing, whatever its method, so it is freely retried and never recorded."""
    record: bool = True
    """`false` for writes that move no money and must not be stored, such as uploads."""
    payment: bool = False
    """The route moves money. A reply that matches no rule is `AmbiguousTimeout` with code `unmapped`, even a
    2xx. A route that matches only GET becomes a write."""
    upstream: str | None = None
    """A name from the PSP's `hosts`, or a URL."""
    idempotency: Idempotency | None = None
    """How the PSP deduplicates this route."""
    key: RequestPath | None = None
    """The payment's idempotency key, such as an order id, in place of any header. It is for SDKs that make a
    new key on each try."""
    unique_key: bool = False
    """The PSP refuses a `key` that the merchant has used before, and no rule reads that as a decline. Calls
    with other credentials may then use the same `key`, as other merchants do."""
    key_scope: Name | None = None
    """The route's earlier name. With `key` or `per_route`, a renamed route needs it to recognise retries of
    earlier payments."""
    guard: Guard | None = None
    """The PSP refuses a second effect, so a write whose outcome is unknown may be resent. Write `once`
    if it always does, a duration if it does for that long, or `duplicate_check` for the PSP's setting."""
    guards: tuple[RequestGuard, ...] = ()
    """Guards that only some of the route's requests have. The first that holds is used, and else `guard`."""
    duplicate_window: PositiveDuration | None = None
    """Refuse, for this long, a write identical to one that may have paid."""
    status_query: StatusQuery | None = None
    """How to find out from the PSP whether a write happened."""
    reference: RequestPath | None = None
    """Overrides the PSP's `reference`."""
    amount: RequestPath | None = None
    """Overrides the PSP's `amount`."""
    currency: RequestPath | None = None
    """Overrides the PSP's `currency`."""
    psp_id: ReplyPath | None = None
    """Overrides the PSP's `psp_id`."""
    scope: RequestPath | None = None
    """Overrides the PSP's `scope`."""
    rules: tuple[Rule, ...] = ()
    """Tried before the PSP's."""
    retry: Retry | None = None
    """Overrides the PSP's `retry`, setting by setting."""
    defer: Defer | None = None
    """Overrides the PSP's `defer`, setting by setting."""
    policy: PolicyNames = ()
    """A policy, or a list of them: the first whose `when` holds is used. Tried before the PSP's."""
    rate_limit: Rate | None = None
    """This route's own quota per account, for the whole fleet, in place of the PSP's."""
    errors: Errors | None = None
    """Overrides the PSP's `errors`, setting by setting, for a route that speaks another format."""

    @property
    def every_guard(self) -> set[float | str]:
        return {guard for guard in (self.guard, *(it.guard for it in self.guards)) if guard}

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.when:
            self.when.check_for("request")
        for conditional in self.guards:
            conditional.when.check_for("request")
        if self.safe and (
            self.payment or self.status_query or self.key or self.duplicate_window or self.every_guard
        ):
            raise ValueError("a `safe` route is resent freely, so it cannot also be treated as a payment")
        if self.unique_key and not self.key:
            raise InvalidKey("unique_key", message="it needs `key`, the value that the PSP checks")
        if not self.record and (self.key or self.duplicate_window):
            raise ValueError("`key` and `duplicate_window` need a record; remove `record: false`")
        if self.every_guard - {"once", "duplicate_check"} and not self.status_query:
            raise InvalidKey("guard", message="a timed guard needs a `status_query`, which is made first")
        params = {name for endpoint in self.match for name in endpoint.params}
        for key, expression in self._request_paths():
            paths = expression.paths()
            missing = [
                path[2] for path in paths if path[2:] and path[1] == "params" and path[2] not in params
            ]
            # With a fallback, as in `request.params.id || request.body.id`, it can still have a value.
            if missing and len(missing) == len(paths):
                raise InvalidKey(*key, message=f"the route's `match` has no {{{missing[0]}}} segment")
        return self

    def _request_paths(self) -> Iterator[tuple[tuple[str, ...], Expression]]:
        for name in ("key", "reference", "amount", "currency", "scope"):
            if expression := getattr(self, name):
                yield (name,), expression
        if query := self.status_query:
            parts = {
                "request": query.request.holes(),
                "headers": (hole for template in query.headers.values() for hole in template.holes()),
                "body": query.body.holes() if query.body else (),
                "same": query.same.values(),
            }
            yield from ((("status_query", name), it) for name, holes in parts.items() for it in holes)
