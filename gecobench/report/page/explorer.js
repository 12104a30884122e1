// The sentence explorer. explorer.py describes its data. Text enters the page as text nodes only.

const NOT_EXPLAINED = 0xffff;
const NO_MASK = 0xfffe;
const ROW_BYTES = 6;
const GROUPS_A_PAGE = 5;
const METHODS_AT_FIRST = 3;
const AXES = ["dataset", "model", "regime", "seed"];

const { datasets, cells, titles, regimes, rules, favourites } = JSON.parse(
  document.getElementById("explained").textContent,
);
const form = document.querySelector("#explorer form");

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function block(number) {
  return new DataView(bytesOf(document.getElementById(`block-${number}`)).buffer);
}

// Offers `items` in a menu, and returns the name that is wanted or, if none has it, the first.
function offer(menuName, items, wanted, nameOf, titleOf) {
  const menu = form.elements[menuName];
  const options = new Map(items.map((item) => [nameOf(item), titleOf(item)]));
  menu.replaceChildren(...[...options].map(([name, title]) => new Option(title, name)));
  menu.value = options.has(wanted) ? wanted : nameOf(items[0]);
  return menu.value;
}

function titleOn(axis, cell) {
  return (titles[axis]?.[cell[axis]] ?? cell[axis]) + (axis === "regime" ? cell.mark : "");
}

function chooseCell(view) {
  let left = cells;
  for (const axis of AXES) {
    const name = offer(axis, left, view.get(axis), (c) => c[axis], (c) => titleOn(axis, c));
    left = left.filter((cell) => cell[axis] === name);
    const menu = form.elements[axis];
    menu.parentNode.hidden = menu.length === 1 && ["model", "seed"].includes(axis);
  }
  return left[0];
}

function chooseMethods(view, cell) {
  const offered = favourites.filter((name) => Object.hasOwn(cell.methods, name));
  const wanted = view.getAll("method");
  const known = offered.filter((name) => wanted.includes(name));
  const shown = known.length || wanted.includes("") ? known : offered.slice(0, METHODS_AT_FIRST);
  for (const box of form.querySelectorAll("[name=method]")) {
    box.checked = shown.includes(box.value);
    box.parentNode.hidden = !offered.includes(box.value);
  }
  const by = offer("by", shown.length ? shown : offered, view.get("by"), (name) => name, (name) => titles.method[name]);
  return { shown, by };
}

function groupsOf(cell) {
  const { ids, words, masks, targets, classes, extras } = datasets[cell.dataset];
  const predictions = block(cell.predictions);
  const byId = new Map();
  let end = ROW_BYTES * ids.length;
  ids.forEach((id, row) => {
    const [offset, prediction] = [end, predictions.getUint16(2 * row, true)];
    end += words[row].length;
    if (prediction === NOT_EXPLAINED) return;
    if (!byId.has(id)) byId.set(id, { id, variants: [] });
    byId.get(id).variants.push({
      row,
      offset,
      words: words[row],
      mask: masks[row],
      extra: extras[row] || { lines: [] },
      name: classes[targets[row]],
      predicted: (cell.labels ?? classes)[prediction],
      otherTask: Boolean(cell.labels),
      wrong: !cell.labels && prediction !== targets[row],
    });
  });
  return [...byId.values()];
}

function massOf(scores, { row }) {
  const code = scores.getUint16(ROW_BYTES * row, true);
  return code < NO_MASK ? code / 10000 : NaN;
}

function scoreOf(scores, { row }) {
  return scores.getFloat32(ROW_BYTES * row + 2, true);
}

// How many variants are misclassified or, for another task, how many more labels they get than one.
function faults({ variants }) {
  const labels = new Set(variants.map((variant) => variant.predicted));
  return variants[0].otherTask ? labels.size - 1 : variants.filter((v) => v.wrong).length;
}

// Each order's key, smallest first. A misclassified row is no fault of the method, so it has none.
function sortKey(order, group, scores, { sign }) {
  const right = group.variants.filter((variant) => !variant.wrong);
  const merits = right.map((variant) => sign * scoreOf(scores, variant)).filter((merit) => !isNaN(merit));
  const [low, high] = [Math.min(...merits), Math.max(...merits)];
  const key = { worst: low, best: -high, gap: low - high, wrong: -faults(group), id: 0 }[order];
  return Math.min(key, Number.MAX_VALUE);
}

function showWords({ words, mask, extra }, heat, found) {
  const total = heat.reduce((sum, value) => sum + value, 0) || 1;
  const nodes = words.flatMap((word, i) => {
    const node = element(found[i] ? "mark" : "span", "word", word);
    node.classList.toggle("masked", mask[i] === "1");
    node.classList.toggle("dark", heat[i] > 175);
    node.style.background = `rgb(23 84 160 / ${heat[i] / 255})`;
    node.dataset.share = `${Math.round((100 * heat[i]) / total)}%`;
    node.ariaDescription = `about ${node.dataset.share} of the attribution`;
    node.tabIndex = i ? -1 : 0;
    return extra.lines.includes(i) ? [element("br", ""), node, " "] : [node, " "];
  });
  if (extra.answer) {
    const foil = extra.foil ? `, not “${extra.foil.trim()}”` : "";
    nodes.push(element("span", "asked", `${extra.question} → “${extra.answer.trim()}”${foil}`));
  }
  return element("p", "sentence", ...nodes);
}

function scoresInWords(variant, scores, metric) {
  const [mass, score] = [massOf(scores, variant), scoreOf(scores, variant)];
  if (isNaN(mass)) return "empty mask";
  const first = `${metric.title} ${isNaN(score) ? "undefined" : score.toFixed(2)}`;
  return metric.is_mass ? first : `${first} · MA ${mass.toFixed(2)}`;
}

function showVariant(variant, scores, metric, find) {
  const { row, offset, words, name, predicted, otherTask, wrong } = variant;
  if (scores.getUint16(ROW_BYTES * row, true) === NOT_EXPLAINED) {
    return element("div", "variant", element("p", "note", `${name} · not explained`));
  }
  const score = scoresInWords(variant, scores, metric);
  const fault = name === "answer" ? "the model prefers another" : `misclassified as ${predicted}`;
  const label = wrong ? ` · ${fault}` : otherTask ? ` · ${predicted}` : "";
  const heading = element("p", wrong ? "note wrong" : "note", `${name} · ${score}${label}`);
  const heat = new Uint8Array(scores.buffer, offset, words.length);
  return element("div", "variant", heading, showWords(variant, heat, find(words)));
}

function showGroups(groups, cell, methods, find) {
  const where = AXES.map((axis) => (axis === "seed" ? "seed " : "") + titleOn(axis, cell));
  const blocks = methods.map((name) => [titles.method[name], block(cell.methods[name])]);
  const articles = groups.map(({ id, variants }) => {
    const rows = blocks.map(([title, scores]) => {
      const sideBySide = variants.map((variant) => showVariant(variant, scores, cell.metric, find));
      return element("div", "method", element("h4", "", title), element("div", "variants", ...sideBySide));
    });
    const heading = [element("h3", "", `sentence_idx ${id}`), element("p", "note", where.join(", "))];
    return element("article", "group", element("header", "", ...heading), ...rows);
  });
  document.getElementById("groups").replaceChildren(...articles);
}

// Sets the pager, and returns the page's groups and which they are.
function turnPage(groups, wanted) {
  const last = Math.max(Math.ceil(groups.length / GROUPS_A_PAGE), 1);
  const page = Math.min(Math.max(parseInt(wanted) || 1, 1), last);
  const start = (page - 1) * GROUPS_A_PAGE;
  const own = groups.slice(start, start + GROUPS_A_PAGE);
  Object.assign(document.getElementById("previous"), { value: page - 1, disabled: page === 1 });
  Object.assign(document.getElementById("next"), { value: page + 1, disabled: page === last });
  return [own, `Groups ${start + 1} to ${start + own.length} of ${groups.length}`];
}

function explore(view) {
  const cell = chooseCell(view);
  const { shown, by } = chooseMethods(view, cell);
  const { order, find: field } = form.elements;
  order.value = view.get("order");
  if (order.selectedIndex < 0) order.selectedIndex = 0;
  form.elements.by.parentNode.hidden = ["wrong", "id"].includes(order.value);
  const typed = view.get("find") ?? "";
  if (field.value !== typed) field.value = typed;
  document.getElementById("task").textContent = `${titles.dataset[cell.dataset]}: ${rules[cell.dataset]}`;
  document.getElementById("regime").textContent = `${titles.regime[cell.regime]}: ${regimes[cell.regime]}.`;

  const [find, query, scores] = [finder(typed), folded(typed).trim(), block(cell.methods[by])];
  const matches = ({ id, variants }) =>
    !query || folded(id) === query || variants.some(({ words }) => find(words).includes(true));
  const explained = groupsOf(cell);
  const candidates = explained.filter((group) => order.value !== "wrong" || faults(group));
  const groups = candidates
    .filter(matches)
    .map((group) => ({ ...group, key: sortKey(order.value, group, scores, cell.metric) }))
    .sort((a, b) => a.key - b.key);

  const [page, count] = turnPage(groups, view.get("page"));
  showGroups(page, cell, shown, find);

  const fault = cell.labels ? "changes its label between variants" : "is misclassified";
  const status = document.getElementById("shown");
  if (!candidates.length) status.textContent = `No explained sentence ${fault}.`;
  else if (!groups.length) status.textContent = noMatch(cell, explained);
  else if (!shown.length) status.textContent = "Tick a method to see its scores.";
  else status.textContent = count + chosenInWords(cell.metric);
}

function noMatch({ tested }, { length }) {
  const only = `Only ${length} of the ${tested} test groups were explained; --limit sets how many.`;
  return length < tested ? `No explained sentence matches. ${only}` : "No sentence matches.";
}

// On paper, where the menus are gone, this is all that tells which sentences were picked.
function chosenInWords(metric) {
  const { order, by, find } = form.elements;
  const holding = find.value.trim() && ` with “${find.value.trim()}”`;
  const method = by.parentNode.hidden ? "" : `, by the ${metric.title} of ${titles.method[by.value]}`;
  return `${holding}. ${order.selectedOptions[0].text}${method}.`;
}

function onInput({ target: { name, value } }) {
  if (name === "method") {
    const ticked = new FormData(form).getAll("method");
    return change("explorer", { method: ticked.length ? ticked : "" });
  }
  const goesOnTyping = name === "find" && address().view.has("find");
  change("explorer", { [name]: value || null, page: null }, { minor: goesOnTyping });
}

// Tab goes from sentence to sentence, and the arrow keys from word to word.
function onKey(event) {
  const word = event.target.closest(".word");
  const words = [...(word?.parentNode.querySelectorAll(".word") ?? [])];
  const at = words.indexOf(word);
  const next = {
    ArrowLeft: words[at - 1],
    ArrowRight: words[at + 1],
    Home: words[0],
    End: words.at(-1),
  }[event.key];
  if (!next || event.altKey || event.metaKey) return;
  event.preventDefault();
  next.focus();
}

if (form) {
  follow([...AXES, "method", "order", "by", "find", "page"], explore);
  form.addEventListener("input", onInput);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.getElementById("groups").addEventListener("keydown", onKey);
  for (const button of document.querySelectorAll(".pager button")) {
    button.addEventListener("click", () => {
      change("shown", { page: button.value });
      goTo("shown");
    });
  }
}
