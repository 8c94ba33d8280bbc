// The overview's timeline and filters. Times are seconds on the pages' clock, read as if it were UTC.
"use strict";

const PAGE = 60, MOST_AT_ONCE = 64, DAY = 86400, STALE_HOURS = 36;
const MARKS = ["quiet", "event", "hit", "unusual"], STEPS = 10000; // across the timeline
const form = document.querySelector("form.filters");
const since = Number(document.body.dataset.since);
const byId = (id) => document.getElementById(id);
const secondsOf = (text) => (text ? Date.parse(`${text}Z`) / 1000 : null);
const textOf = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const itemOf = ([id, began, ended, run, unusual, tags, html], camera) => ({ id, began, ended, run, unusual, tags, html, camera });
let days = [], parts = [], shift = 0;

const keyreelData = {
  days(found) {
    days = found.map(([camera, ticks]) => ({ camera, ticks })).filter((day) => day.ticks);
    parts = found.flatMap(([camera, , own]) =>
      own.map(([name, began, ended, count, run, unusual, tags, version]) => ({ name, began, ended, count, run, unusual, tags, version, camera })),
    );
    start();
  },
  part(name, items) {
    const part = parts.find((each) => each.name === name);
    part.items = items.map((each) => itemOf(each, part.camera));
  },
};

const loaded = (part) =>
  (part.loading ??= new Promise((resolve) =>
    document.head.append(element("script", { src: `data/${part.name}.js?${part.version}`, onload: resolve, onerror: resolve })),
  ));

// A part has the extremes of its items, so the same test says whether any of them can match.
function matches(wanted) {
  const from = secondsOf(wanted.from) ?? -Infinity, to = secondsOf(wanted.to) ?? Infinity;
  const tags = ["label", "action"].filter((kind) => wanted[kind]).map((kind) => `${kind}:${wanted[kind]}`);
  return (each) =>
    each.ended > from && each.began < to &&
    (!wanted.camera || each.camera === wanted.camera.slice(1)) &&
    (!wanted.new || each.run > since) &&
    tags.every((tag) => each.tags.includes(tag));
}

// The matching items in order. A part is loaded only when one of its items may be the next.
async function* matching(wanted) {
  const rank = { time: (each) => each.began, unusual: (each) => -each.unusual }[wanted.order] ?? ((each) => -each.ended);
  const byRank = (a, b) => rank(a) - rank(b);
  const waiting = parts.filter(matches(wanted)).sort(byRank);
  let ready = [], atOnce = 1;
  while (waiting.length || ready.length) {
    if (ready.length && (!waiting.length || rank(ready[0]) <= rank(waiting[0]))) {
      yield ready.shift();
      continue;
    }
    const needed = ready.length ? waiting.findLastIndex((part) => rank(part) < rank(ready[0])) + 1 : 0;
    const ahead = ready.length < PAGE ? (atOnce *= 2) : 1;
    const batch = waiting.splice(0, Math.min(Math.max(needed, ahead), MOST_AT_ONCE));
    await Promise.all(batch.map(loaded));
    ready = [...ready, ...batch.flatMap((part) => part.items ?? []).filter(matches(wanted))].sort(byRank);
  }
}

// Fills a grid a page at a time. The larger view calls `grid.more` when it reaches the end.
function fill(grid, button, items, done = () => {}) {
  let next = items.next();
  const more = async () => {
    const html = [];
    let item;
    while (!(item = await next).done && html.length < PAGE) {
      if (!grid.querySelector(`[data-id="${item.value.id}"]`)) html.push(item.value.html);
      next = items.next();
    }
    if (grid.more !== more) return;
    grid.insertAdjacentHTML("beforeend", html.join(""));
    button.hidden = item.done;
    grid.dispatchEvent(new Event("filled", { bubbles: true }));
    done(item.done);
  };
  return (grid.more = button.onclick = more);
}

const wantedNow = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function go(changes) {
  const wanted = Object.entries({ ...wantedNow(), ...changes }).filter(([, value]) => value);
  history.replaceState(history.state, "", `#${new URLSearchParams(wanted)}`);
  return apply();
}

async function apply() {
  const wanted = wantedNow(), grid = byId("found"), output = document.querySelector("output");
  for (const field of document.querySelectorAll(".filters [name], #status select")) {
    if (field.type === "checkbox") field.checked = Boolean(wanted[field.name]);
    else if (field !== document.activeElement || field.tagName === "SELECT") field.value = wanted[field.name] ?? "";
  }
  filterRecordings(wanted);
  drawTimeline(wanted);
  grid.replaceChildren();
  output.textContent = "";
  byId("more-found").hidden = true;
  grid.more = null;
  const isAllAbove = parts.reduce((sum, part) => sum + part.count, 0) <= byId("news").children.length;
  if (isAllAbove && !Object.keys(wanted).length) return;
  await fill(grid, byId("more-found"), window.askServer?.(wanted) ?? matching(wanted), (isWhole) => {
    output.textContent = `${isWhole ? "" : "The first "}${grid.children.length} found${grid.note ?? ""}`;
  })();
}

function filterRecordings({ camera, from, to, status }) {
  const fits = (each) => !status || each.dataset.status.split(" ").includes(status);
  for (const card of document.querySelectorAll("section.card")) {
    const { date } = card.dataset;
    card.hidden = !fits(card) || (camera && card.dataset.camera !== camera) || date < from?.slice(0, 10) || date > to?.slice(0, 10);
    for (const line of card.querySelectorAll(".videos > li")) line.hidden = !fits(line);
  }
}

// One day at most: that of the filter's start, or else the latest.
function timelineSpan(own, wanted) {
  const first = own.reduce((least, day) => Math.min(least, day.ticks[0]), Infinity);
  const last = own.reduce((most, day) => Math.max(most, day.ticks[1]), 0);
  const length = Math.min(DAY, last - first), from = secondsOf(wanted.from), to = secondsOf(wanted.to);
  if (from && to > from && to - from <= DAY) return [from + shift * (to - from), to + shift * (to - from), first, last];
  let end = Math.min(last, to ?? last) + shift * length;
  if (from && !shift && (from < end - length || from > end)) end = Math.min(last, Math.max(first, from) + length);
  return [end - length, end, first, last];
}

function drawTimeline(wanted) {
  const timeline = byId("timeline");
  timeline.hidden = !days.length;
  if (timeline.hidden) return;
  const [start, end, first, last] = timelineSpan(days, wanted);
  const percent = (seconds) => `${(100 * (seconds - start)) / (end - start)}%`;
  timeline.querySelector("b").textContent = [start, end].map((each) => textOf(each).replace("T", " ")).join(" to ");
  timeline.querySelector('[data-shift="-1"]').disabled = start <= first;
  timeline.querySelector('[data-shift="1"]').disabled = end >= last;
  const hours = element("div", { className: "hours" });
  const step = [1, 5, 15, 60, 300, 900, 3600, 7200, 10800, 21600].find((each) => (end - start) / each < innerWidth / 90) ?? 43200;
  for (let at = Math.ceil(start / step) * step; at < end; at += step) {
    hours.append(element("span", { textContent: textOf(at).slice(11, step < 60 ? 19 : 16), style: `left:${percent(at)}` }));
  }
  const rows = new Map([...Map.groupBy(days, (day) => day.camera)].map(([camera, own]) => [camera, rowFor(camera, own, start, end)]));
  const focused = document.activeElement.ariaLabel;
  timeline.querySelector(".rows").replaceChildren(element("span"), hours, ...[...rows].flatMap(([camera, row]) => [element("span", { textContent: camera || "Videos" }), row]));
  [...rows.values()].find((row) => row.ariaLabel === focused)?.focus();
}

// One path for each kind of mark, since fifty cameras have too many for an element each.
function marksOf(own, start, end) {
  const paths = MARKS.map(() => []);
  const placeOf = (seconds) => Math.round((STEPS * (Math.max(start, Math.min(end, seconds)) - start)) / (end - start));
  for (const { ticks: [began, ended, marks] } of own.filter((day) => day.ticks[1] > start && day.ticks[0] < end)) {
    const tick = (ended - began) / marks.length;
    for (const { 0: run, index } of marks.matchAll(/([0-3])\1*/g)) {
      const from = began + index * tick, to = from + run.length * tick;
      if (to > start && from < end) paths[run[0]].push(`M${placeOf(from)} 0H${placeOf(to)}V1H${placeOf(from)}Z`);
    }
  }
  const drawn = paths.map((steps, kind) => (steps.length ? `<path class="${MARKS[kind]}" d="${steps.join("")}"/>` : ""));
  return `<svg aria-label="Footage and events" viewBox="0 0 ${STEPS} 1" preserveAspectRatio="none">${drawn.join("")}</svg>`;
}

function rowFor(camera, own, start, end) {
  const row = element("div", { className: "row", tabIndex: 0, role: "slider", ariaLabel: `Time on ${camera || "Videos"}` });
  row.innerHTML = marksOf(own, start, end);
  const move = (share) => {
    row.at = start + Math.max(0, Math.min(1, share)) * (end - start);
    row.style.setProperty("--at", `${100 * (row.share = (row.at - start) / (end - start))}%`);
    Object.assign(row, { ariaValueNow: Math.round(100 * row.share), ariaValueText: textOf(row.at) });
  };
  const visit = async (slack) => {
    await go({ camera: `/${camera}`, from: textOf(Math.max(start, row.at - slack)), order: "time" });
    byId("found").querySelector("a")?.focus();
  };
  row.onclick = (event) => {
    move(event.offsetX / row.clientWidth);
    visit((3 * (end - start)) / row.clientWidth);
  };
  row.onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by && !event.altKey) move(row.share + by / 24);
    else if (event.key === "Enter") visit(0);
    else return;
    event.preventDefault();
  };
  move(0);
  return row;
}

function start() {
  byId("browse").hidden = byId("status").hidden = false;
  const news = byId("news");
  if (Number(news.dataset.total) > news.children.length) {
    byId("more-news").hidden = false;
    news.more = byId("more-news").onclick = () => fill(news, byId("more-news"), matching({ new: true, order: "time" }))();
  }
  for (const each of [form, byId("status")]) {
    each.addEventListener("change", ({ target }) => {
      shift = 0;
      go({ [target.name]: target.type === "checkbox" ? target.checked && "1" : target.value });
    });
  }
  form.onreset = () => go(Object.fromEntries(Object.keys(wantedNow()).map((name) => [name, ""])));
  form.onsubmit = (event) => event.preventDefault();
  byId("timeline").addEventListener("click", ({ target }) => {
    if (!target.dataset.shift) return;
    shift += Number(target.dataset.shift);
    drawTimeline(wantedNow());
  });
  addEventListener("hashchange", apply);
  apply();
}

{
  const time = document.querySelector(".last-run time");
  const hours = (Date.now() - Date.parse(time.dateTime)) / 3.6e6;
  byId("stale").hidden = !("nightly" in time.dataset && hours > STALE_HOURS);
  byId("stale").textContent = `⚠ The last run was ${hours < 72 ? `${Math.round(hours)} hours` : `${Math.round(hours / 24)} days`} ago. Check the nightly job.`;
}
