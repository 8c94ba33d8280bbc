"use strict";

function setUpFilters(form) {
  const since = Number(document.body.dataset.since);
  const matches = (element, wanted) =>
    [...wanted].every(([name, value]) => {
      if (name === "new") return Number(element.dataset.serial) > since;
      const has = element.dataset[name];
      return !value || has === undefined || has.split(" ").includes(value);
    });
  const apply = () => {
    const wanted = new FormData(form);
    const cards = [...document.querySelectorAll("section.card")];
    for (const card of cards) {
      const lines = [...card.querySelectorAll(".videos > li")];
      for (const line of lines) line.hidden = !matches(line, wanted);
      card.hidden = !matches(card, wanted) || (lines.length > 0 && lines.every((line) => line.hidden));
    }
    const shown = cards.filter((card) => !card.hidden).length;
    form.querySelector("output").textContent =
      shown === cards.length ? "" : `${shown} of ${cards.length} camera days`;
  };
  form.hidden = false;
  form.addEventListener("change", apply);
  addEventListener("pageshow", apply); // the browser restores the form on going back
}

function setUpViewer(viewer) {
  const find = (selector) => viewer.querySelector(selector);
  const [picture, image, box, video] = [".picture", "img", ".box", "video"].map(find);
  let links = [];
  let place = 0;

  const stop = () => {
    video.onerror = video.onloadedmetadata = null;
    video.pause();
    video.hidden = find(".fallback").hidden = true;
    picture.hidden = false;
  };
  const show = (next) => {
    place = Math.max(0, Math.min(links.length - 1, next));
    const link = links[place];
    const small = link.querySelector("img");
    const marked = link.querySelector(".box");
    stop();
    image.src = link.href;
    image.alt = small.alt;
    picture.style.setProperty("--shape", small.getAttribute("width") / small.getAttribute("height"));
    box.hidden = !marked;
    box.style.inset = marked ? marked.style.inset : "";
    find(".caption").textContent = `${small.alt} (${place + 1} of ${links.length})`;
  };
  const play = () => {
    const { sources, time, offset, path } = links[place].dataset;
    const onDisk = location.protocol === "file:";
    // On disk the absolute path outlasts a move of the output; a server knows only the relative one.
    const addresses = sources.split(" ").filter((each) => each && (onDisk || !each.startsWith("file:")));
    const tryNext = () => {
      const address = addresses.pop();
      if (address) {
        video.src = address.startsWith("file:") ? address : document.body.dataset.root + address;
        return;
      }
      stop();
      find(".fallback").hidden = false;
      find(".fallback").textContent = `The browser cannot play this. Open ${path} at ${offset}`;
    };
    video.onerror = tryNext;
    video.onloadedmetadata = () => {
      if (!video.videoWidth) return tryNext();
      video.currentTime = Number(time);
      picture.hidden = true;
      video.hidden = false;
      video.play().catch(() => {}); // its controls remain if autoplay is refused
    };
    tryNext();
  };

  document.querySelector("main").addEventListener("click", (event) => {
    const link = event.target.closest("a.picture");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    links = [...document.querySelectorAll("main a.picture")].filter(
      (each) => !each.closest("[hidden], details:not([open])"),
    );
    show(links.indexOf(link));
    viewer.showModal();
  });
  viewer.addEventListener("click", ({ target }) => {
    if (target.dataset.step) show(place + Number(target.dataset.step));
    else if (target === image || "play" in target.dataset) play();
    else if ("close" in target.dataset) viewer.close();
  });
  viewer.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.target === video) return;
    event.preventDefault();
    show(place + step);
  });
  viewer.addEventListener("close", () => {
    stop();
    links[place].focus();
  });
}

document.querySelectorAll("form.filters").forEach(setUpFilters);
setUpViewer(document.getElementById("viewer"));
