// Keeps a page live. Every form also works without this.
"use strict";

const REFRESH_MS = 1000;
const SETTLE_MS = 600;
const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

const clockOffset = Number(document.body.dataset.now) - Date.now() / 1000;
let stamp = document.body.dataset.stamp;

function span(seconds) {
  let left = Math.max(0, Math.floor(seconds));
  const parts = [];
  for (const [unit, size] of UNITS) {
    const count = Math.floor(left / size);
    left %= size;
    if (count || parts.length) parts.push(count ? count + unit : "");
  }
  return parts.slice(0, 2).join(" ").trim() || "0s";
}

function tickTimers() {
  const now = Date.now() / 1000 + clockOffset;
  for (const timer of document.querySelectorAll("time[data-since]")) {
    timer.textContent = span(now - Number(timer.dataset.since));
  }
}

function placesOfCarefulButtons() {
  const buttons = [...document.querySelectorAll("[data-careful]")];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect().top]));
}

// A button that has just moved under the pointer must not take a click meant for another.
function settle(before) {
  for (const [button, top] of placesOfCarefulButtons()) {
    if (before.get(button) !== top) {
      button.disabled = true;
      setTimeout(() => (button.disabled = false), SETTLE_MS);
    }
  }
}

// Children with an unchanged `data-key` stay as they are, with their focus and typed text.
function merge(region, fresh) {
  const known = new Map([...region.children].map((child) => [child.dataset.key, child]));
  known.delete(undefined);
  const wanted = [...fresh.children].map((child) => known.get(child.dataset.key) ?? child);
  for (const child of [...region.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, index) => {
    if (region.children[index] !== child) region.insertBefore(child, region.children[index] ?? null);
  });
}

async function refresh() {
  const headers = { "If-None-Match": stamp };
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(15000) });
  if (response.status === 304) return;
  if ([401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const before = placesOfCarefulButtons();
  for (const region of document.querySelectorAll("[data-live]")) {
    merge(region, page.getElementById(region.id));
  }
  settle(before);
  document.title = page.title;
  stamp = page.body.dataset.stamp;
}

async function keepFresh() {
  const failed = await refresh().then(() => false, () => true);
  document.getElementById("offline").hidden = !failed;
  setTimeout(keepFresh, document.hidden ? 5 * REFRESH_MS : REFRESH_MS);
}

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-copy]")) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  }
});

settle(new Map());
setInterval(tickTimers, 1000);
if (stamp) setTimeout(keepFresh, REFRESH_MS);
