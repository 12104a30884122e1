// The whole view stands in the address, as #PLACE?KEY=VALUE&…, and nowhere else. A control only
// changes the address and the page is drawn from it, so Back, a reload and a link show the same.

const followers = [];

function address() {
  const [, place, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { place, view: new URLSearchParams(query) };
}

function fragment(place, view) {
  return `#${place}${String(view) && "?"}${view}`;
}

// Calls `draw` with the view at the start, and whenever one of `keys` changes.
function follow(keys, draw) {
  let drawn;
  followers.push((view) => {
    const wanted = JSON.stringify(keys.map((key) => view.getAll(key)));
    if (wanted !== drawn) draw(view);
    drawn = wanted;
  });
}

function redraw() {
  const { view } = address();
  for (const follower of followers) follower(view);
  for (const link of document.querySelectorAll("nav a")) {
    link.href = fragment(link.dataset.place, view);
  }
}

// Each change is a value, a list of values or null. Back undoes it, unless it is `minor`.
function change(place, changes, { minor = false } = {}) {
  const { view } = address();
  for (const [key, values] of Object.entries(changes)) {
    view.delete(key);
    for (const value of [values ?? []].flat()) view.append(key, value);
  }
  const url = new URL(fragment(place, view), location.href);
  history[minor ? "replaceState" : "pushState"]("visited", "", url);
  redraw();
}

// The keyboard goes on from there too.
function goTo(place) {
  const part = document.getElementById(place);
  if (!part) return;
  part.tabIndex = -1;
  part.focus({ preventScroll: true });
  part.scrollIntoView();
}

// The browser itself scrolls back to where a visited address was left.
function arrive() {
  redraw();
  if (history.state) return;
  goTo(address().place);
  history.replaceState("visited", "");
}

for (const link of document.querySelectorAll("nav a")) {
  link.dataset.place = link.hash.slice(1);
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    // The address changes first, so that the browser keeps the place that is left for Back.
    change(link.dataset.place, {});
    goTo(link.dataset.place);
  });
}

for (const fold of document.querySelectorAll("details")) {
  const usual = fold.open ? "open" : "closed";
  const isOpen = (view) => (view.get(fold.id) ?? usual) === "open";
  follow([fold.id], (view) => (fold.open = isOpen(view)));
  fold.addEventListener("toggle", () => {
    if (fold.open === isOpen(address().view)) return;
    const state = fold.open ? "open" : "closed";
    change(fold.id, { [fold.id]: state === usual ? null : state }, { minor: true });
  });
}

addEventListener("popstate", arrive);
addEventListener("DOMContentLoaded", arrive);
