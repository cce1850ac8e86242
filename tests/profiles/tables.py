"""Makes the end of each page in docs/psps/ from its profile. Run it as a module to bring them up to date."""

import re

from proxy.decide.routing import OTHER
from proxy.loader import profiles
from proxy.syntax.units import format_duration
from tests.profiles.page import FOLDER
from tests.profiles.reading import router

MARK = "<!-- generated -->\n"
HEAD = "| Route | Requests | Deduplicated by | After a lost reply |\n|---|---|---|---|"


def _requests(route):
    first, *others = route.match
    return f"`{first}`" + (f" and {len(others)} more" if others else "")


def _deduplication(route):
    ways = [_key(route.idempotency)] if route.idempotency else []
    if route.every_guard - {"duplicate_check"}:
        ways.append("a guard" if route.guard else "a guard, for some requests")
    if "duplicate_check" in route.every_guard:
        ways.append("`duplicate_check`, if you set it")
    return "; ".join(ways) or "nothing"


def _key(key):
    place = f"`{key.header}`" if key.header else f"the field `{str(key.field).rpartition('.')[2]}`"
    return f"{place}, for {format_duration(key.retention)}" + ("" if key.add else ", if you send it")


def _settling(plan):
    ways = ["a resend"] if plan.route.idempotency or plan.route.every_guard else []
    if query := plan.route.status_query:
        asked = re.sub(r"\{[^{}]*\}", "{id}", query.request.text).partition("?")[0]
        absence = (
            f", and a resend if absent after {format_duration(query.absent_after)}"
            if query.absent_after
            else ""
        )
        ways.append(
            f"`{asked}`{absence}" + (f" (off by default: {plan.query_off})" if plan.query_off else "")
        )
    if (key := plan.route.idempotency) and key.forgets_after_error:
        return ", then ".join(reversed(ways))
    return ", else ".join(ways) or "left for an operator"


def _deadline(retry):
    starts = retry.start_within and f", and attempts start within {format_duration(retry.start_within)}"
    return format_duration(retry.deadline) + (starts or "")


def _deadlines(routing):
    rows = []
    for name, sdk in routing.psp.sdks.items():
        timeout = format_duration(sdk.timeout) if sdk.timeout else "none"
        rows.append(f"| `{name}` | {timeout} | {_deadline(routing.plan(OTHER, sdk=name).retry)} |")
    if len(rows) != 1:
        rows.append(f"| Any other caller | unknown | {_deadline(routing.plan(OTHER).retry)} |")
    return ["\n## Deadlines\n", "| SDK | Its default timeout | The call's deadline |\n|---|---|---|", *rows]


def _section(profile):
    about, routing = profiles.about(profile), router(profile)
    plans = [routing.plan(name) for name in routing.psp.routes]
    rows = [
        f"| `{plan.name}` | {_requests(plan.route)} | {_deduplication(plan.route)} | {_settling(plan)} |"
        for plan in plans
        if plan.route.payment or plan.route.idempotency or plan.route.every_guard or plan.route.status_query
    ]
    doubts = [f"- {doubt}" for doubt in about.unverified]
    return "\n".join([*_deadlines(routing), "\n## Routes\n", HEAD, *rows, "\n## Not verified\n", *doubts, ""])


def path_of(profile):
    return FOLDER / f"{profile}.md"


def current_page(profile):
    return path_of(profile).read_text().partition(MARK)[0] + MARK + _section(profile)


if __name__ == "__main__":
    for name in profiles.names():
        path_of(name).write_text(current_page(name))
