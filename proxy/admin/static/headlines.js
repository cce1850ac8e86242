// What the person on call must know first, worst first.

import { openCalls } from "./calls.js";
import { button, byId, el, icon, show } from "./dom.js";
import { counted, elapsed, moment } from "./format.js";
import { gapsOf } from "./gaps.js";
import { troubleOf } from "./trouble.js";

const headline = (tone, main, detail) =>
  el("li", { class: tone }, icon(tone), el("span", {}, el("strong", {}, main), " ", el("span", { class: "quiet" }, detail)));

export function showHeadlines(psps) {
  const total = (state) => psps.reduce((sum, psp) => sum + (psp.store_up ? psp[state] : 0), 0);
  const facts = {
    names: psps.map(({ name }) => name),
    storeDown: psps.some((psp) => !psp.store_up),
    troubles: psps.map(troubleOf).filter(Boolean),
    gaps: gapsOf(psps).map(({ cause }) => cause),
    leftBehind: psps.flatMap(({ left_behind }) => left_behind),
    dead: total("dead"),
    unknown: total("unknown"),
  };
  show(byId("headlines"), facts, headlines);
  const troubles = facts.troubles.map(({ name, what }) => `${name} ${what}`);
  const alerts = [facts.storeDown && "store down", ...troubles, facts.dead && `${facts.dead} dead`].filter(Boolean);
  document.title = alerts.length ? `${alerts.join(", ")} · psp-proxy` : "psp-proxy";
}

export function showLostContact(lastHeard, { message, status }) {
  const [main, reason] =
    status === 401 ? ["The admin token is no longer accepted.", "Reload to sign in again."] : ["No contact with the proxy.", message];
  document.title = "no contact · psp-proxy";
  const age = lastHeard ? [" What is below is ", elapsed(lastHeard), " old."] : "";
  show(byId("headlines"), reason, () => headline("bad", main, [reason, age]));
}

function headlines({ names, storeDown, troubles, gaps, leftBehind, dead, unknown }) {
  const link = (count, state) =>
    button(counted(count, "payment", "payments"), () => openCalls({ state }), { class: "link" });
  const allUp = names.length === 1 ? `${names[0]} is up.` : `All ${names.length} PSPs are up.`;
  return [
    storeDown &&
      headline("bad", "The store is down.",
        "Stored calls, other replicas and new holds on a breaker are unknown to this replica."),
    troubles.map(pspHeadline),
    !troubles.length && !storeDown && headline("good", allUp),
    gaps.length > 0 &&
      headline(gaps.includes("store_lost_data") ? "bad" : "warn", "Payments may be missing from the store.",
        "Keyed calls get no definite failure until each gap ends or is cleared."),
    leftBehind.map(({ service, psp, calls, events }) =>
      headline("bad", `No replica of ${service} is running.`,
        `It left ${counted(calls, "call", "calls")} and ${counted(events, "event", "events")} for ${psp}.`),
    ),
    dead > 0 &&
      headline("bad", [link(dead, "dead"), dead === 1 ? " needs a person." : " need a person."],
        "The proxy can do no more."),
    unknown > 0 &&
      headline("warn", [link(unknown, "unknown"), unknown === 1 ? " has an unknown outcome." : " have unknown outcomes."],
        "Any that the proxy cannot find out will need a person."),
    !dead && !storeDown && !gaps.length && !leftBehind.length && headline("good", "No payment needs a person."),
  ];
}

function pspHeadline({ name, tone, what, why, since }) {
  return headline(
    tone,
    [el("a", { href: `#psp-${name}` }, name), ` is ${what}.`],
    [el("bdi", {}, why), since && [" For ", elapsed(since), `, since ${moment(since)} UTC.`]],
  );
}
