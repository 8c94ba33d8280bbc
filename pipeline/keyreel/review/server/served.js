// What `keyreel serve` adds to the pages: playback of anything, regions, marks and verdicts.
"use strict";

(() => {
  const { dialog, image, video, keys } = viewer;
  const root = document.body.dataset.root;
  let marks = {}, region = null, corner = null, spanStart = null, playsFrom = 0;

  async function ask(name, body) {
    const response = await fetch(`${root}api/${name}`, body && { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  dialog.insertAdjacentHTML("beforeend", `
    <div class="controls">
      <button data-key="y" data-hit>Yes (Y)</button><button data-key="n" data-hit>No (N)</button>
      <button data-key="r">Reviewed (R)</button><button data-key="s">★ Star (S)</button>
      <button data-key="l" data-event>Similar (L)</button>
    </div>
    <div class="controls">
      <input id="sides" aria-label="Region" placeholder="Drag a region">
      <button data-key="q" data-region>Events there (Q)</button><button data-key="c" data-region>What changed (C)</button>
      <button data-key="i" data-region>Ignore line (I)</button>
      <input id="taught" aria-label="Action to teach" placeholder="Action to teach" list="actions"><datalist id="actions"></datalist>
      <button data-key="m">Mark start (M)</button>
    </div>
    <div id="changes" class="frames large"></div>`);
  const find = (selector) => dialog.querySelector(selector);
  const each = (selector, change) => dialog.querySelectorAll(selector).forEach(change);

  function showMarks() {
    for (const figure of document.querySelectorAll("figure[data-id]")) {
      const { starred, reviewed, verdict } = marks[figure.dataset.id] ?? {};
      const said = [starred && "★ starred", reviewed && "reviewed", verdict && `judged ${verdict}`].filter(Boolean).join(" · ");
      if (said) figure.dataset.said = said;
      else delete figure.dataset.said;
    }
    const own = marks[viewer.figure?.dataset.id] ?? {};
    const pressed = { y: own.verdict === "yes", n: own.verdict === "no", r: own.reviewed, s: own.starred };
    for (const [key, value] of Object.entries(pressed)) find(`[data-key="${key}"]`).ariaPressed = Boolean(value);
  }

  function setRegion(sides, isTyped) {
    const isSound = sides?.length === 4 && sides.every((side) => side >= 0 && side <= 1) && sides[0] < sides[2] && sides[1] < sides[3];
    region = isSound ? sides : null;
    if (!isTyped) find("#sides").value = region ?? "";
    if (region) viewer.drawBox(region);
    each("[data-region]", (button) => (button.disabled = !region));
  }

  function setSpanStart(seconds) {
    spanStart = seconds;
    find('[data-key="m"]').textContent = seconds === null ? "Mark start (M)" : "Mark end (M)";
  }

  dialog.addEventListener("shown", () => {
    each("[data-hit]", (button) => (button.hidden = !viewer.moment.action));
    each("[data-event]", (button) => (button.hidden = !viewer.figure.matches(".event")));
    find("#changes").replaceChildren();
    setRegion(null);
    setSpanStart(null);
    showMarks();
  });

  const pointOf = (event) => {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => Math.round(100 * Math.max(0, Math.min(1, share))) / 100);
  };
  image.draggable = false;
  image.onpointerdown = (event) => {
    [corner, dialog.drawn] = [pointOf(event), false];
    image.setPointerCapture(event.pointerId);
  };
  image.onpointermove = (event) => {
    if (!corner) return;
    const [x, y] = pointOf(event);
    setRegion([Math.min(x, corner[0]), Math.min(y, corner[1]), Math.max(x, corner[0]), Math.max(y, corner[1])]);
    dialog.drawn = Boolean(region);
  };
  image.onpointerup = () => (corner = null);
  find("#sides").oninput = ({ target }) => setRegion(target.value.split(",").map(Number), true);

  viewer.open = async ({ recording, from, end }) => {
    const kind = video.canPlayType('video/mp4; codecs="avc1.42E01F"') ? "mp4" : "webm";
    const address = `${root}play/${recording}?start_s=${(playsFrom = from)}&end_s=${Math.max(end + 2, from + 8)}&kind=${kind}`;
    if (await viewer.load(address)) return undefined;
    return (await (await fetch(`${address}&check`)).text()) || "The footage could not be played. Try again.";
  };

  async function toggle(name) {
    const event = viewer.figure.dataset.id, value = !marks[event]?.[name];
    await ask("mark", { event, name, value });
    marks[event] = { ...marks[event], [name]: value };
    showMarks();
  }

  // The same key again takes it back. Otherwise the next is shown at once.
  async function judge(said) {
    const { recording, start, end, action } = viewer.moment, event = viewer.figure.dataset.id;
    if (!action) return;
    const verdict = marks[event]?.verdict === said ? "" : said;
    if (verdict) viewer.step(1);
    await ask("verdict", { recording, start_s: start, end_s: end, action, verdict, event });
    marks[event] = { ...marks[event], verdict };
    showMarks();
  }

  async function markSpan() {
    const action = find("#taught").value.trim(), now = playsFrom + video.currentTime;
    if (video.hidden || !action) return viewer.say("Name the action, play the footage, and press M where it starts and where it ends.");
    if (spanStart === null) return setSpanStart(now);
    const [start_s, end_s] = [spanStart, now].sort((a, b) => a - b);
    setSpanStart(null);
    await ask("verdict", { recording: viewer.moment.recording, start_s, end_s, action, verdict: "yes" });
    viewer.say(`Kept ${(end_s - start_s).toFixed(1)} s as an example of ${action}.`);
  }

  async function showChanges() {
    viewer.say("Looking…");
    const found = await ask("changes", { camera: viewer.moment.camera, region });
    viewer.say(found.length ? `It changed ${found.length} times. The latest come first.` : "Nothing changed there and stayed so.");
    find("#changes").replaceChildren(...found.reverse().flatMap((change) => ["before", "after"].map((side) => {
      const figure = document.createElement("figure"), text = `${side}: ${change[side].caption}`;
      figure.className = "picture";
      figure.append(Object.assign(new Image(), { src: root + change[side].image, alt: text, loading: "lazy" }), text);
      return figure;
    })));
  }

  function search(wanted) {
    const leave = () => {
      location.href = `${root || "./"}${root ? "index.html" : location.pathname.slice(1)}#${new URLSearchParams(wanted)}`;
      document.getElementById("browse")?.scrollIntoView();
    };
    addEventListener("popstate", leave, { once: true }); // closing the view goes back first
    dialog.close();
  }

  const commands = {
    y: () => judge("yes"),
    n: () => judge("no"),
    r: () => toggle("reviewed"),
    s: () => toggle("starred"),
    m: markSpan,
    l: () => viewer.figure.matches(".event") && search({ like: viewer.figure.dataset.id }),
    q: () => region && search({ camera: `/${viewer.moment.camera}`, region }),
    c: () => region && showChanges(),
    i: () => region && viewer.say(`ignore = [[${region.join(", ")}]]`),
  };
  for (const [key, command] of Object.entries(commands)) {
    keys[key] = find(`[data-key="${key}"]`).onclick = async () => {
      try {
        await command();
      } catch (error) {
        viewer.say(error.message);
      }
    };
  }

  // On the overview: the filters that only the catalog can answer.
  window.askServer = (wanted) => {
    const grid = document.getElementById("found");
    grid.note = "";
    if (!(wanted.region || wanted.like || wanted.starred)) return null;
    return (async function* () {
      try {
        const found = await ask("events", {
          camera: wanted.camera?.slice(1), start: secondsOf(wanted.from), end: secondsOf(wanted.to), label: wanted.label, like: wanted.like,
          region: wanted.region?.split(",").map(Number), starred: Boolean(wanted.starred), by_unusual: wanted.order === "unusual",
        });
        grid.note = `${wanted.region ? ` in ${wanted.region}` : ""}${wanted.like ? ", the most alike first" : ""}${found.cut ? ". There may be more: narrow the times" : ""}`;
        yield* found.items.map((item, place) => itemOf(item, found.cameras[place])).filter(matches(wanted));
      } catch (error) {
        grid.note = `. ${error.message}`;
      }
    })();
  };
  document.querySelector(".filters [type=reset]")?.insertAdjacentHTML("beforebegin", '<label><input type="checkbox" name="starred"> Starred</label>');

  document.addEventListener("filled", showMarks);
  ask("marks").then((found) => {
    marks = found.marks;
    find("#actions").append(...found.actions.map((name) => new Option(name)));
    showMarks();
  });
})();
