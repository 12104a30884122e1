// The sentence explorer. __init__.py describes the blocks. Text enters the page as text nodes only.

const NOT_EXPLAINED = 0xffff;
const NO_MASK = 0xfffe;
const GROUPS_A_PAGE = 8;

const datasets = JSON.parse(document.getElementById("datasets").textContent);
const form = document.querySelector("#explorer form");
let groups = [];
let page = 0;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function block(number) {
  const text = atob(document.getElementById(`block-${number}`).textContent);
  return new DataView(Uint8Array.from(text, (letter) => letter.charCodeAt(0)).buffer);
}

// Offers the items' names in a menu, keeps its choice if it can, and returns the items chosen.
function choose(menuName, items, nameOf) {
  const menu = form.elements[menuName];
  const names = [...new Set(items.map(nameOf))];
  const chosen = names.includes(menu.value) ? menu.value : names[0];
  menu.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  menu.parentNode.hidden = names.length === 1 && ["model", "seed"].includes(menuName);
  return items.filter((item) => nameOf(item) === chosen);
}

function chosenGroups() {
  const [dataset] = choose("dataset", datasets, (each) => each.name);
  const narrow = (cells, axis) => choose(axis, cells, (cell) => cell[axis]);
  const [cell] = ["model", "regime", "seed"].reduce(narrow, dataset.cells);
  const [[, number]] = choose("method", cell.methods, ([name]) => name);
  const [scores, predictions] = [block(number), block(cell.predictions)];

  const byId = new Map();
  let offset = 2 * dataset.ids.length;
  dataset.ids.forEach((id, row) => {
    const words = dataset.words[row];
    const [code, prediction] = [scores, predictions].map((view) => view.getUint16(2 * row, true));
    const heat = new Uint8Array(scores.buffer, offset, words.length);
    offset += words.length;
    if (code === NOT_EXPLAINED) return;
    if (!byId.has(id)) byId.set(id, { id, variants: [] });
    byId.get(id).variants.push({
      words,
      heat,
      mask: dataset.masks[row],
      name: dataset.classes[dataset.targets[row]],
      predicted: (cell.labels ?? dataset.classes)[prediction],
      otherTask: Boolean(cell.labels),
      wrong: !cell.labels && prediction !== dataset.targets[row],
      mass: code === NO_MASK ? NaN : code / 10000,
    });
  });
  return [...byId.values()];
}

// Each order's key, smallest first. A misclassified row is no fault of the method, so it has none.
function sortKey(order, { variants }) {
  const masses = variants.filter((v) => !v.wrong && !isNaN(v.mass)).map((v) => v.mass);
  const [low, high] = [Math.min(...masses), Math.max(...masses)];
  const labels = new Set(variants.map((v) => v.predicted));
  const faults = variants[0].otherTask ? labels.size - 1 : variants.filter((v) => v.wrong).length;
  const key = { worst: low, best: -high, gap: low - high, wrong: -faults, id: 0 }[order];
  return Math.min(key, Number.MAX_VALUE);
}

function matches({ id, variants }, query) {
  const holds = ({ words }) => words.join(" ").toLowerCase().includes(query);
  return id.toLowerCase() === query || variants.some(holds);
}

function showVariant({ words, heat, mask, name, predicted, otherTask, wrong, mass }) {
  const total = heat.reduce((sum, value) => sum + value, 0) || 1;
  const spans = words.flatMap((word, i) => {
    const span = element("span", "word", word);
    span.classList.toggle("masked", mask[i] === "1");
    span.classList.toggle("dark", heat[i] > 175);
    span.style.background = `rgb(23 84 160 / ${heat[i] / 255})`;
    span.title = `about ${Math.round((100 * heat[i]) / total)}% of the mass`;
    return [span, " "];
  });
  const score = isNaN(mass) ? "empty mask" : `${otherTask ? "on the mask" : "MA"} ${mass.toFixed(2)}`;
  const label = wrong ? ` · misclassified as ${predicted}` : otherTask ? ` · ${predicted}` : "";
  const heading = element("p", wrong ? "note wrong" : "note", `${name} · ${score}${label}`);
  return element("div", "variant", heading, element("p", "sentence", ...spans));
}

function showGroup({ id, variants }) {
  const sideBySide = element("div", "variants", ...variants.map(showVariant));
  return element("article", "group", element("h3", "", `sentence_idx ${id}`), sideBySide);
}

function turnTo(number) {
  page = number;
  const start = page * GROUPS_A_PAGE;
  const end = Math.min(start + GROUPS_A_PAGE, groups.length);
  document.getElementById("groups").replaceChildren(...groups.slice(start, end).map(showGroup));
  const count = groups.length ? `${start + 1} to ${end} of ${groups.length}` : "No sentence matches";
  document.getElementById("shown").textContent = count;
  document.getElementById("previous").disabled = page === 0;
  document.getElementById("next").disabled = end === groups.length;
}

function update() {
  const query = form.elements.find.value.trim().toLowerCase();
  groups = chosenGroups()
    .filter((group) => matches(group, query))
    .map((group) => ({ ...group, key: sortKey(form.elements.order.value, group) }))
    .sort((a, b) => a.key - b.key);
  turnTo(0);
}

if (form) {
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.getElementById("previous").addEventListener("click", () => turnTo(page - 1));
  document.getElementById("next").addEventListener("click", () => turnTo(page + 1));
  update();
}
