// The list of calls: tabs, search, paging, selecting and downloading.

import { cancel, resolve, retry } from "./actions.js";
import { get, LARGEST_PAGE, urlOf } from "./api.js";
import { callRow, updateRow } from "./call.js";
import { toast } from "./dialog.js";
import { arrange, button, byId, el, segments, show } from "./dom.js";
import { counted, number } from "./format.js";
import { go, place } from "./place.js";

const PAGE_SIZE = 25;
const ALL = "dead,unknown,deferred";
const TABS = {
  dead: ["Dead", "The proxy can do no more for a dead letter. Each stays here until a person resolves it."],
  unknown: ["Unknown", "These may have moved money. Each waits for a status query, a late reply or the app's retry, and becomes a dead letter if none can tell."],
  deferred: ["Deferred", "These were accepted with a 202, and will be sent when the PSP can take them."],
  [ALL]: ["All", "These are the dead, unknown and deferred calls."],
};

let cursors = [];
let psps = [];
let rows = new Map();
let latestRequest = 0;
let hasOtherPages = false;
let wholeList = false;

// A search looks everywhere, so that no filter can hide a match.
const query = ({ state, psp, search, in_doubt } = place) => (search ? { search } : { state, psp, in_doubt });

function ask(changes, pages = []) {
  go(changes);
  cursors = pages;
  rows = new Map();
  wholeList = false;
  byId("call-list").replaceChildren();
  byId("search-text").value = place.search;
  byId("in-doubt").checked = Boolean(place.in_doubt);
  showFilters(psps);
  showSelection();
  refreshCalls();
}

export function openCalls(changes) {
  ask({ psp: "", search: "", in_doubt: "", ...changes });
  byId("calls").focus({ preventScroll: true });
  byId("calls").scrollIntoView({ behavior: "smooth" });
}

export function showFilters(latest) {
  psps = latest;
  const names = psps.map(({ name }) => name);
  if (names.length && place.psp && !names.includes(place.psp)) return ask({ psp: "" });
  show(byId("psp-filter"), names, () => [
    el("option", { value: "" }, "All PSPs"),
    names.map((name) => el("option", { value: name }, name)),
  ]);
  if (byId("psp-filter").value !== place.psp) byId("psp-filter").value = place.psp;
  byId("filters").hidden = Boolean(place.search);
  byId("download").href = urlOf(["calls.csv"], query());

  const chosen = psps.filter(({ name }) => !place.psp || name === place.psp);
  const known = chosen.length > 0 && chosen.every(({ store_up }) => store_up);
  const count = (state) => (known ? number(chosen.reduce((sum, psp) => sum + psp[state], 0)) : "?");
  const tabs = Object.entries(TABS).map(([state, [label]]) => [state, state === ALL ? label : `${label} (${count(state)})`]);
  segments(byId("tabs"), tabs, place.search ? null : place.state, (state) => ask({ state, search: "" }));
}

function noteOn({ calls: { length }, next }, { state, search, in_doubt }) {
  if (search && length) return `${counted(length, "call matches", "calls match")} “${search}”, at any PSP. Newest first.`;
  if (search) return `No stored call matches “${search}”. A finished call's record expires, so this proves nothing.`;
  if (length) return `${TABS[state][1]} Oldest first.`;
  if (next) return "None so far. There are newer calls to look through.";
  return in_doubt ? "None of them may have been charged." : "There are none.";
}

const showNote = (note) => show(byId("calls-note"), note, () => note);

export async function refreshCalls() {
  const request = ++latestRequest;
  const page = await get(["calls"], { ...query(), after: cursors.at(-1), limit: PAGE_SIZE }).catch((error) => error);
  if (request !== latestRequest) return; // A later question has overtaken this one.
  byId("call-list").classList.toggle("faded", page instanceof Error);
  if (page instanceof Error) return showNote(`${page.message}${rows.size ? " This list is out of date." : ""}`);
  if (!page.calls.length && !page.next && cursors.length) return ask({}, cursors.slice(0, -1));

  showNote(noteOn(page, place));
  const opens = place.search && page.calls.length === 1 && !rows.size;
  rows = new Map(page.calls.map((call) => [call.id, updateRow(rows.get(call.id) ?? callRow(onSelect), call)]));
  for (const row of rows.values()) {
    row.details.open ||= opens;
    row.box.checked ||= wholeList;
  }
  arrange(byId("call-list"), [...rows.values()].map(({ root }) => root));
  hasOtherPages = Boolean(page.next || cursors.length);
  showSelection();
  show(byId("paging"), [cursors, page.next], () => [
    cursors.length > 0 && button("Older", () => ask({}, cursors.slice(0, -1))),
    page.next && button("Newer", () => ask({}, [...cursors, page.next])),
  ]);
}

const selectable = () => [...rows.values()].filter(({ box }) => !box.disabled);
const selected = () => selectable().filter(({ box }) => box.checked).map(({ call }) => call);

function onSelect() {
  wholeList = false;
  showSelection();
}

function selectPage(checked) {
  for (const { box } of selectable()) box.checked = checked;
  onSelect();
}

function showSelection() {
  const [count, most] = [selected().length, selectable().length];
  byId("selection").hidden = !most;
  byId("select-page").checked = count > 0 && count === most;
  byId("select-page").indeterminate = count > 0 && count < most;
  const canWiden = hasOtherPages && count === most && !wholeList;
  show(byId("selected"), [count, wholeList, canWiden], () => [
    el("span", {}, wholeList ? "Every page is selected." : count ? `${number(count)} selected.` : "Select this page"),
    canWiden && button("Select every page", () => ((wholeList = true), showSelection()), { class: "link" }),
  ]);
  show(byId("bulk"), count > 0, (any) =>
    any && Object.entries({ Resolve: resolve, Retry: retry, Cancel: cancel }).map(([verb, action]) =>
      button(`${verb} selected`, () => actOnSelection(action)),
    ),
  );
}

/** The calls are all read first, so that what is confirmed is what is acted on. */
async function actOnSelection(action) {
  if (!wholeList) return action(selected());
  const [calls, asked] = [[], query()];
  try {
    let after;
    do {
      const page = await get(["calls"], { ...asked, after, limit: LARGEST_PAGE });
      calls.push(...page.calls);
      toast(`Read ${counted(calls.length, "call", "calls")}.`);
      after = page.next;
    } while (after && wholeList);
  } catch (error) {
    return toast(error.message);
  }
  if (wholeList && calls.length && !byId("dialog").open) action(calls);
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  ask({ search: byId("search-text").value.trim() });
});
byId("search-text").addEventListener("input", ({ target }) => !target.value && place.search && ask({ search: "" }));
byId("psp-filter").addEventListener("change", ({ target }) => ask({ psp: target.value }));
byId("in-doubt").addEventListener("change", ({ target }) => ask({ in_doubt: target.checked ? "true" : "" }));
byId("select-page").addEventListener("change", ({ target }) => selectPage(target.checked));
document.addEventListener("acted", () => selectPage(false));
ask({ state: place.state in TABS ? place.state : "dead" });
