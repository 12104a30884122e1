// Each table shows one section or all, sorts within sections, and is saved as it is shown.

const EVERY_SECTION = "*";

function bytesOf(script) {
  return Uint8Array.from(atob(script.textContent), (letter) => letter.charCodeAt(0));
}

// `sort` counts the columns from 1, and is negative for a descending order.
function sortRows(table, sort) {
  const headings = [...table.tHead.rows[0].cells];
  const [column, sign] = [Math.abs(sort) - 1, Math.sign(sort)];
  headings.forEach((heading, i) => {
    heading.ariaSort = i !== column ? null : sign < 0 ? "descending" : "ascending";
  });
  const byColumn = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[column]);
    if (!a) return 0;
    if (!a.dataset.value) return sign * a.textContent.localeCompare(b.textContent);
    const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
    // A missing number goes last either way.
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
  };
  for (const body of table.tBodies) {
    const rows = [...body.querySelectorAll("[data-row]")];
    const sorted = rows.toSorted((a, b) => byColumn(a, b) || a.dataset.row - b.dataset.row);
    if (sorted.some((row, i) => row !== rows[i])) body.append(...sorted);
  }
}

function nextSort(heading) {
  const before = heading.ariaSort;
  const descending = before ? before === "ascending" : heading.classList.contains("number");
  return (descending ? -1 : 1) * (heading.cellIndex + 1);
}

function showSection(table, menu, section) {
  menu.value = section;
  if (menu.selectedIndex < 0) menu.selectedIndex = 0;
  table.classList.add("chosen");
  for (const body of table.tBodies) {
    body.hidden = ![EVERY_SECTION, body.dataset.section].includes(menu.value);
  }
  const heading = table.querySelector("tbody:not([hidden]) th")?.textContent;
  table.querySelector(".where th").textContent = menu.value === EVERY_SECTION ? "" : heading;
}

// downloads.py describes the files. Nothing is written here: their rows only change places.
async function save(block, menu, suffix) {
  const rows = block.querySelectorAll("tbody:not([hidden]) [data-row]");
  const [shown, choice] = [[...rows].map((row) => Number(row.dataset.row)), menu.selectedIndex];
  const packed = new Blob([bytesOf(block.querySelector("script"))]).stream();
  const files = await new Response(packed.pipeThrough(new DecompressionStream("deflate"))).json();
  const { pieces, places } = files[choice][suffix];
  const stored = shown.toSorted((a, b) => a - b);
  const text = [...pieces];
  shown.forEach((row, i) => {
    places[stored.indexOf(row)].forEach((from, part) => (text[places[i][part]] = pieces[from]));
  });

  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(text));
  link.download = `${block.dataset.name}.${suffix}`;
  link.click();
}

for (const block of document.querySelectorAll(".table")) {
  const [table, menu] = [block.querySelector("table"), block.querySelector("select")];
  const [section, sort] = [`${block.dataset.name}.show`, `${block.dataset.name}.sort`];
  follow([section], (view) => showSection(table, menu, view.get(section)));
  follow([sort], (view) => sortRows(table, Number(view.get(sort))));
  menu.addEventListener("change", () => change(block.id, { [section]: menu.value }));
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => change(block.id, { [sort]: nextSort(heading) }));
  }
  for (const button of block.querySelectorAll("[data-suffix]")) {
    button.addEventListener("click", () => save(block, menu, button.dataset.suffix));
  }
}
