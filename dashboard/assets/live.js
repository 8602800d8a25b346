// Every page works without this file. It adds refreshing, a shortcut to search, and a guard
// against a second click.
"use strict";

const period = 3000;
const toggle = document.getElementById("live");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
let following = true;
let pressed = false;

// A notice is about one action, so a reload must not repeat it.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  address.searchParams.delete("n");
  history.replaceState(null, "", address);
}

function report(state, text) {
  toggle.dataset.state = state;
  toggle.textContent = text;
  toggle.title = following ? "Stop refreshing this page" : "Refresh this page every few seconds";
}

// Nothing may move while someone is clicking, selecting text or filling in a form.
function inUse(region) {
  const selection = getSelection();
  return pressed || region.querySelector("details[open], [aria-busy]") ||
    (!selection.isCollapsed && region.contains(selection.anchorNode));
}

// Focus returns only to a control that does the same thing, so that Enter never acts on another row.
const purpose = (control) => control.getAttribute("href") ?? control.form?.getAttribute("action") ?? control.tagName;

function replace(region, fresh) {
  const twins = (root, control) => all(control.tagName, root).filter((other) => purpose(other) === purpose(control));
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const index = focused && twins(region, focused).indexOf(focused);
  const offsets = all(".scroll, pre", region).map((box) => [box.scrollLeft, box.scrollTop]);
  region.replaceWith(fresh);
  all(".scroll, pre", fresh).forEach((box, i) => box.scrollTo(...(offsets[i] ?? [0, 0])));
  if (focused) twins(fresh, focused)[index]?.focus({ preventScroll: true });
}

async function refresh() {
  // The origin has no user name or password, which fetch would refuse.
  const answer = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(15000) });
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!following) return;
  document.title = page.title;
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh && !fresh.isEqualNode(region) && !inUse(region)) replace(region, fresh);
  }
  report("live", "Live");
}

async function follow() {
  toggle.hidden = !document.querySelector("main [data-live]");
  if (toggle.hidden) return;
  if (following && !document.hidden) await refresh().catch(() => report("stale", "Out of date"));
  setTimeout(follow, period);
}

if (toggle && document.querySelector("main [data-live]")) {
  toggle.hidden = false;
  report("live", "Live");
  toggle.addEventListener("click", () => {
    following = !following;
    report(following ? "live" : "frozen", following ? "Live" : "Frozen");
  });
  setTimeout(follow, period);
}

addEventListener("pointerdown", (event) => { pressed = event.button === 0; });
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => { pressed = false; });

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});

addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => all("[aria-busy]").forEach((form) => { form.ariaBusy = null; }));
