// Every page works without this. It shows and takes times in the reader's zone, keeps #live fresh, and adds small conveniences.
"use strict";

const formats = {
  full: new Intl.DateTimeFormat(undefined, {dateStyle: "medium", timeStyle: "long", hourCycle: "h23"}),
  clock: new Intl.DateTimeFormat(undefined, {timeStyle: "short", hourCycle: "h23"}),
  day: new Intl.DateTimeFormat(undefined, {month: "short", day: "numeric"}),
};

function localise(root) {
  for (const element of root.querySelectorAll("[data-show], [data-counts]")) {
    const {at, show, counts} = element.dataset;
    const text = formats[show ?? "full"].format(new Date(at ?? element.dateTime));
    if (element.dateTime) element.title = element.textContent;
    element.textContent = counts ? `${text}: ${counts}` : text;
  }
}

// Nothing moves under a finger that is on its way down, or under text that is being copied.
let pressing = false;
addEventListener("pointerdown", () => pressing = true);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(() => pressing = false));
const isBusy = () => pressing || !getSelection().isCollapsed;

// identity tells a link or a button from the others, so that it keeps the focus when its page is renewed.
const identity = element => [element.getAttribute("href"), element.form?.getAttribute("action"), element.value, element.textContent].join();

async function renew(live) {
  const response = await fetch(location.href, {headers: {"X-Refresh": "1"}, signal: AbortSignal.timeout(20000)});
  if (response.status === 401) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (!fresh) throw new Error(response.statusText);
  localise(fresh);
  if (isBusy() || fresh.isEqualNode(live)) return;
  const focused = live.contains(document.activeElement) && identity(document.activeElement);
  live.replaceWith(fresh);
  [...fresh.querySelectorAll("a, button")].find(element => identity(element) === focused)?.focus({preventScroll: true});
}

async function keepFresh() {
  for (let live; (live = document.querySelector("#live[data-every]"));) {
    await new Promise(wake => setTimeout(wake, 1000 * live.dataset.every));
    if (!document.hidden) document.getElementById("stale").hidden = await renew(live).then(() => true, () => false);
  }
}

const examples = {
  reason: "rejected", state: "open", group: "12", id: "4711", since: "2h, or 2027-01-31 14:00", until: "2h, or 2027-01-31 14:00",
  header: "tenant=eu-*", contains: "exact text", error: "*Timeout*", owner: "billing", dlq: "orders.dlq", type: "order.*", source: "default",
};
for (const select of document.querySelectorAll("select[name=key]")) {
  select.addEventListener("change", () => select.form.elements.value.placeholder = examples[select.value] ?? "orders.*");
}

// withZone adds the reader's offset on that day to a date or a time that has none, which the server would take for UTC.
function withZone(text) {
  const [, day, hour = "0", minute = "00", second = ":00"] = text.trim().match(/^(\d{4}-\d\d-\d\d)(?:[ T](\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?)?$/) ?? [];
  const two = number => String(number).padStart(2, "0");
  const local = `${day}T${two(hour)}:${minute}${second}`;
  const east = day ? -new Date(local).getTimezoneOffset() : NaN;
  if (Number.isNaN(east)) return text;
  return `${local}${east < 0 ? "-" : "+"}${two(Math.trunc(Math.abs(east) / 60))}:${two(Math.abs(east) % 60)}`;
}

document.querySelector("form.filter")?.addEventListener("formdata", ({formData}) => {
  if (["since", "until"].includes(formData.get("key"))) formData.set("value", withZone(formData.get("value")));
});

// Enter presses a form's first button, and on a plan that is not the one beside the note.
document.querySelector("form:has(#replan) [name=note]")?.addEventListener("keypress", event => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  document.getElementById("confirm").click();
});

for (const button of document.querySelectorAll("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}

addEventListener("keydown", event => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

document.querySelector(".top [aria-current]")?.parentElement.scrollTo(document.querySelector(".top [aria-current]").offsetLeft - 100, 0);
localise(document);
keepFresh();
