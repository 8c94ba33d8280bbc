// The larger view, on every page.
"use strict";

const viewer = (() => {
  const dialog = document.getElementById("viewer");
  const find = (selector) => dialog.querySelector(selector);
  const [picture, image, box, video] = [".picture", "img", ".box", "video"].map(find);
  const root = document.body.dataset.root;
  const LARGEST_DOWNLOAD = 300e6; // bytes
  let link, turn = 0, hidesEvidence = false, isTrusted = false;

  const say = (text) => {
    find(".fallback").hidden = !text;
    find(".fallback").textContent = text;
  };
  const stop = () => {
    turn += 1; // whatever is still loading is no longer wanted
    URL.revokeObjectURL(video.src);
    video.removeAttribute("src");
    video.load();
    video.hidden = true;
    picture.hidden = false;
    say("");
  };
  const links = () => [...(link.closest("#news, #found") ?? document).querySelectorAll("a.picture")];
  const drawBox = (sides) => {
    box.hidden = !sides;
    if (sides) box.style.inset = [sides[1], 1 - sides[2], 1 - sides[3], sides[0]].map((each) => `${100 * each}%`).join(" ");
  };

  function show(next) {
    link = next;
    const moment = (self.moment = JSON.parse(link.dataset.moment));
    self.figure = link.closest("figure");
    stop();
    isTrusted = false;
    image.src = hidesEvidence && moment.action ? link.href.replace(/\.jpg$/, ".plain.jpg") : link.href;
    image.alt = link.querySelector("img").alt;
    picture.style.setProperty("--shape", moment.size[0] / moment.size[1]);
    drawBox(hidesEvidence ? null : moment.box);
    find(".caption").textContent = `${self.figure.querySelector("figcaption").innerText.replace(/\s+/g, " ")} (${links().indexOf(link) + 1})`;
    dialog.dispatchEvent(new Event("shown"));
  }

  async function step(by) {
    if (links().at(-1) === link && by > 0) await link.closest(".frames").more?.();
    const next = links()[links().indexOf(link) + by];
    if (next && dialog.open) show(next);
  }

  const load = (address) =>
    new Promise((resolve) => {
      video.onloadedmetadata = () => resolve(video.videoWidth > 0);
      video.onerror = () => resolve(false);
      video.src = address;
    });

  // Resolves to why the original file cannot be shown, or to nothing once it is at the right moment.
  async function openOriginal(moment) {
    const where = `${moment.path} at ${moment.offset}`;
    if (!moment.path) return "The file has changed since this was recorded, so this footage cannot be played.";
    const home = document.body.dataset.home;
    const isOnDisk = location.protocol === "file:";
    let address = isOnDisk ? moment.url : root + moment.relative;
    if (isOnDisk && !decodeURI(new URL(`${root}.`, location).href).endsWith(home) && !isTrusted) {
      isTrusted = true;
      return `This review was copied or moved, and other footage may now lie at ${where}. Press Play again to open it.`;
    }
    if (!isOnDisk) {
      const isAbove = moment.relative.split("../").length > new URL(`${root}.`, location).pathname.split("/").length - 1;
      const head = moment.relative && !isAbove && (await fetch(address, { method: "HEAD" }));
      if (!head?.ok) return `This server does not have the footage. Use keyreel serve, or open ${where}`;
      if (Number(head.headers.get("Content-Length")) < moment.bytes) return `${moment.path} now holds other footage.`;
      if (head.headers.get("Accept-Ranges") !== "bytes") {
        if (moment.bytes > LARGEST_DOWNLOAD) return `This server cannot seek in a video. Use keyreel serve, or open ${where}`;
        address = URL.createObjectURL(await (await fetch(address)).blob());
      }
    }
    if (!address || !(await load(address))) {
      const isKnown = /\.(mp4|m4v|mov|mkv|webm)$/i.test(moment.path) && /h264|vp\d|av1/.test(moment.codec);
      return isKnown && isOnDisk
        ? `The footage is no longer at ${moment.path}`
        : `The browser cannot play this ${moment.codec} file${isOnDisk ? ", if it is still there" : ""}. Use keyreel serve, or open ${where}`;
    }
    // A file's stamps need not start at 0, and browsers differ in whether they count from there.
    const origin = video.currentTime > 0 || video.duration - moment.duration > moment.origin / 2 ? moment.origin : 0;
    const isSame = video.duration > moment.duration - 1 && video.videoWidth * moment.size[1] - video.videoHeight * moment.size[0] < 1e4;
    if (!isSame) return `${moment.path} now holds other footage.`;
    if (!(await seek(origin + moment.from))) return `The browser cannot seek in this file. Use keyreel serve, or open ${where}`;
  }

  // Where stamps start late, Chromium learns the end of an MP4 only as it reads, and seeks no further.
  async function seek(time) {
    const mine = turn;
    for (let end = -1; video.duration > end && mine === turn; ) {
      end = video.duration;
      video.currentTime = time;
      await new Promise((resolve) => (video.onseeked = video.onerror = video.onemptied = resolve));
      if (Math.abs(video.currentTime - time) < 0.02) break;
      say("Finding the moment…");
    }
    return Math.abs(video.currentTime - time) < 0.5;
  }

  async function play() {
    if (!video.hidden) return video.paused ? video.play() : video.pause();
    const mine = ++turn;
    const problem = await self.open(self.moment);
    if (mine !== turn) return;
    say(problem ?? "");
    if (problem) return;
    picture.hidden = true;
    video.hidden = false;
    video.play().catch(() => {}); // its controls remain if autoplay is refused
  }

  function toggleEvidence() {
    hidesEvidence = !hidesEvidence;
    find("[data-evidence]").ariaPressed = hidesEvidence;
    show(link);
  }

  const keys = { ArrowLeft: () => step(-1), ArrowRight: () => step(1), " ": play, e: toggleEvidence };
  const self = { dialog, image, video, keys, load, say, step, drawBox, open: openOriginal, moment: null, figure: null };

  document.querySelector("main").addEventListener("click", (event) => {
    const chosen = event.target.closest("a.picture");
    if (!chosen || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    show(chosen);
    dialog.showModal();
    history.pushState({ viewer: true }, ""); // so that Back closes it
  });
  document.addEventListener("error", ({ target }) => {
    if (target === image) say("This picture has been deleted. A run writes it again while its footage exists.");
  }, true);
  dialog.addEventListener("click", ({ target }) => {
    if (target.dataset.step) step(Number(target.dataset.step));
    else if ("play" in target.dataset || (target === image && !dialog.drawn)) play();
    else if ("evidence" in target.dataset) toggleEvidence();
    else if ("close" in target.dataset) dialog.close();
  });
  dialog.addEventListener("keydown", (event) => {
    const isOthers = event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, video");
    if (isOthers || !keys[event.key] || (event.key === " " && event.target.matches("button:not([data-play])"))) return;
    event.preventDefault();
    keys[event.key]();
  });
  dialog.addEventListener("keyup", (event) => event.key === " " && "play" in event.target.dataset && event.preventDefault());
  dialog.addEventListener("close", () => {
    stop();
    link.focus();
    if (history.state?.viewer) history.back();
  });
  addEventListener("popstate", () => dialog.close());
  if (history.state?.viewer) history.replaceState(null, "");
  return self;
})();
