"""Gives a reply its outcome."""

import re
from collections.abc import Collection, Sequence

from proxy.decide import cards
from proxy.decide.advice import advise
from proxy.decide.backoff import parse_http_date, parse_retry_after
from proxy.decide.formats import is_foreign
from proxy.decide.view import View
from proxy.model import ACCEPTED, FINAL_OUTCOMES, Outcome, Verdict
from proxy.settings import AdviceSources, Rule
from proxy.syntax.expression import as_text

UNMAPPED = "unmapped"
_MOST_CODES, _LONGEST_CODE = 4, 64
_CODE_NAME = re.compile(r"code|(error|result|response|reason|status|decline)(_?code)?", re.IGNORECASE)
_CODE = re.compile(r"[\w.-]{1,40}", re.ASCII)


def _default(status: object, outcome: Outcome, code: str | None = None) -> Rule:
    return Rule.model_validate(
        {"name": "default", "when": {"status": status}, "outcome": outcome, "code": code}
    )


# These statuses mean the same at every PSP, so they hold on payment routes too.
_TRANSPORT_RULES = (
    _default(401, Outcome.PERMANENT, "invalid_credentials"),
    _default(402, Outcome.DECLINE, "card_declined"),
    _default(429, Outcome.RATE_LIMITED, "rate_limited"),
    _default([408, 409, 424], Outcome.AMBIGUOUS, "unclear_reply"),
    _default("5xx", Outcome.INFRASTRUCTURE, "psp_error"),
)
_INVALID = _default("4xx", Outcome.PERMANENT, "invalid_request")
_READ_RULES = (_default(["2xx", "3xx"], Outcome.SUCCESS), _INVALID)
# A 302 may come from the PSP after the write, or from a firewall in place of it, so it has no default.
_WRITE_RULES = (
    _default(["2xx", 303], Outcome.SUCCESS),
    _default([301, 307, 308], Outcome.PERMANENT, "redirected"),
    _INVALID,
)
_UNSURE = frozenset({Outcome.INFRASTRUCTURE, Outcome.AMBIGUOUS})


class RuleBook:
    """A route's rules in the order in which they are tried."""

    def __init__(
        self,
        rules: Sequence[Rule],
        *,
        payment: bool,
        formats: Collection[str] = (),
        advice: AdviceSources | None = None,
    ) -> None:
        self.advice = advice or AdviceSources()
        self._rules = (*rules, *_TRANSPORT_RULES)
        self._payment, self._formats = payment, formats
        self._by_status: dict[tuple[int, bool], tuple[Rule, ...]] = {}

    def find(self, reply: View, *, write: bool) -> Rule | None:
        rule = self._first_match(reply, write)
        accepts_blindly = rule and write and rule.outcome in ACCEPTED and not _has_evidence(rule, reply)
        return None if accepts_blindly and is_foreign(reply, self._formats) else rule

    def _first_match(self, reply: View, write: bool) -> Rule | None:
        status: int = reply.get("status")
        if (rules := self._by_status.get((status, write))) is None:
            defaults = () if self._payment else _WRITE_RULES if write else _READ_RULES
            rules = tuple(rule for rule in (*self._rules, *defaults) if _applies(rule, status))
            self._by_status[status, write] = rules
        result_in_body = self._payment and status < 300 and reply.message.body
        for rule in rules:
            matches = reply.matches(rule.when)
            if result_in_body and rule.when.body and not reply.is_readable:
                return None  # The body cannot be read, so this rule or any later one would be a guess.
            if matches:
                return rule
        return None

    def codes_in(self, reply: View) -> str:
        """The reply's values where codes are expected: enough to write the missing rule, and no more."""
        paths = (path for rule in self._rules for path, values in rule.when.body.items() if values.are_codes)
        codes = {}
        for path in dict.fromkeys(paths):
            value = reply.read(path)
            if text := as_text(value[0] if isinstance(value, list) and value else value):
                codes[str(path)] = text
        first = list((codes | _named_like_codes(reply.body)).items())[:_MOST_CODES]
        return ", ".join(f"{path}: {cards.label(text, _LONGEST_CODE)}" for path, text in first)


def _named_like_codes(body: object, prefix: str = "") -> dict[str, str]:
    """The field that tells two replies apart may be one that no rule reads. Only a single word is taken."""
    codes: dict[str, str] = {}
    for name, value in body.items() if isinstance(body, dict) else ():
        if _CODE_NAME.fullmatch(name) and prefix.count(".") < 2:
            codes |= _named_like_codes(value, f"{prefix}{name}.")
            if _CODE.fullmatch(text := as_text(value) or ""):
                codes[prefix + name] = text
    return codes


def _has_evidence(rule: Rule, reply: View) -> bool:
    """Whether the rule recognised the PSP's own words, or expects a redirect. Any firewall can send a 200."""
    if rule.when.headers or (reply.get("status") >= 300 and rule not in _WRITE_RULES):
        return True
    return any(reply.read(path) is not None for path in rule.when.body)


def _applies(rule: Rule, status: int) -> bool:
    """A crash also says `success: false`, so a 5xx settles a payment only under a rule that names it."""
    if rule.when.status is None:
        return rule.enabled and (status < 500 or rule.outcome not in FINAL_OUTCOMES)
    return rule.enabled and status in rule.when.status.codes


def classify(rules: RuleBook, reply: View, *, write: bool, now: float) -> Verdict:
    rule = rules.find(reply, write=write)
    if rule is None:
        # A resend would meet the same reply, or do harm. Only a status query can help.
        outcome = Outcome.AMBIGUOUS if write else Outcome.INFRASTRUCTURE
        return Verdict(outcome, UNMAPPED, doubt=write, why=rules.codes_in(reply))
    outcome = rule.outcome
    if outcome in FINAL_OUTCOMES:
        advice = advise(rules.advice, reply, rule.code) if outcome is Outcome.DECLINE else None
        return Verdict(outcome, rule.code, ends_duplicate_window=rule.ends_duplicate_window, advice=advice)
    unsure = outcome in _UNSURE or reply.get("status") >= 500
    return Verdict(
        Outcome.INFRASTRUCTURE if outcome is Outcome.AMBIGUOUS and not write else outcome,
        rule.code,
        doubt=write and (unsure if rule.processed is None else rule.processed),
        retry=rule.retry and outcome is not Outcome.PERMANENT,
        pace=rule.pace and outcome is Outcome.RATE_LIMITED,
        fault=outcome is Outcome.INFRASTRUCTURE,
        retry_after=retry_after(reply, now) or rule.retry_after,
    )


def lost(code: str, *, write: bool) -> Verdict:
    """The request may have arrived, and no whole reply came back."""
    # A reply that we would not hold or wait for is no fault of the PSP's.
    ours = code in ("reply_too_large", "overloaded", "caller_left")
    outcome = Outcome.AMBIGUOUS if write else Outcome.INFRASTRUCTURE
    return Verdict(outcome, code, doubt=write, retry=code != "reply_too_large", fault=not ours)


def not_sent(code: str, why: str = "") -> Verdict:
    return Verdict(Outcome.INFRASTRUCTURE, code, retry=True, why=why)


def retry_after(reply: View, now: float) -> float | None:
    if (value := reply.headers.get("retry-after")) is None:
        return None
    # A date is on the PSP's clock, so it is measured from the PSP's own `Date`.
    return parse_retry_after(value, parse_http_date(reply.headers.get("date", "")) or now)
