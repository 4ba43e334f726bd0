"use strict";
const PRINTED_ROWS = 100; // and all selected ones, unless the reader asks for every row
const MOST_PINNED = 0.45; // of the table's visible width
// Letters whose stroke or ligature Unicode does not split off as an accent.
const PLAIN = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", "’": "'" };

const [table, controls, search, outcome, onlySelected, printAll, count, paper] =
  ["results", "controls", "search", "outcome", "only-selected", "print-all", "count", "paper"]
    .map((id) => document.getElementById(id));
const headings = [...table.tHead.rows[0].cells];
const names = headings.filter((heading) => heading.classList.contains("name"));
const original = [...table.tBodies[0].rows];
const alphabet = new Intl.Collator(undefined, { numeric: true });
const texts = new Map(original.map((row) => [row, fold([...row.cells].map((cell) => cell.textContent).join(" "))]));
let rows = original;
let sortedBy = []; // headings, the latest first

function fold(text) {
  const bare = text.normalize("NFKD").toLowerCase().replace(/[\p{M},]/gu, "");
  return bare.replace(/[^ -~]/g, (letter) => PLAIN[letter] ?? letter);
}

function isSelected(row) {
  return row.classList.contains("selected");
}

// Rows and headings have an outcome in long and in wide tables respectively.
function isOfOtherOutcome(element) {
  return Boolean(outcome.value) && (element.dataset.outcome ?? outcome.value) !== outcome.value;
}

function filter() {
  const words = fold(search.value.replaceAll(/,(?!\d)/g, " ")).split(/\s+/);
  for (const row of rows) {
    const matches = words.every((word) => texts.get(row).includes(word));
    row.hidden = !matches || isOfOtherOutcome(row) || (onlySelected.checked && !isSelected(row));
  }
  for (const heading of headings) {
    const hidden = isOfOtherOutcome(heading);
    if (heading.hidden !== hidden) for (const row of table.rows) row.cells[heading.cellIndex].hidden = hidden;
  }
  describe();
  pinNames();
}

function describe() {
  const filters = [
    search.value.trim() && `matching “${search.value.trim()}”`,
    outcome.value && `outcome ${outcome.value}`,
    onlySelected.checked && "selected only",
  ].filter(Boolean);
  const shown = rows.filter((row) => !row.hidden).length;
  const of = filters.length ? `${shown.toLocaleString("en")} of ` : "";
  const order = sortedBy.map((heading) => heading.textContent).join(", then ");
  const parts = [`${of}${rows.length.toLocaleString("en")} rows`, ...filters, order && `sorted by ${order}`];
  count.textContent = `${parts.filter(Boolean).join(", ")}.`;
}

// The sort is stable, so rows that tie stay in the order of the sort before.
function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const isText = heading.classList.contains("text");
  const compare = isText ? alphabet.compare : (a, b) => a - b;
  const keyed = rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: isText ? cell.textContent : (cell.dataset.rank ?? "") };
  });
  // Empty cells go last, whichever the direction.
  keyed.sort((a, b) => (a.key === "") - (b.key === "") || sign * compare(a.key, b.key));
  arrange(keyed.map((each) => each.row), [...new Set([heading, ...sortedBy])]);
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  describe();
}

function arrange(newRows, newSortedBy) {
  [rows, sortedBy] = [newRows, newSortedBy];
  headings.forEach((heading) => heading.removeAttribute("aria-sort"));
  table.tBodies[0].replaceChildren(...rows);
}

// Several names stand side by side if there is room, and else are stacked in the first one's cell.
function pinNames() {
  if (names.length < 2) return;
  table.classList.remove("stacked");
  const widths = names.map((heading) => heading.getBoundingClientRect().width);
  const lefts = widths.map((_, at) => widths.slice(0, at).reduce((a, b) => a + b, 0));
  const room = MOST_PINNED * table.closest("section").clientWidth;
  table.classList.toggle("stacked", lefts.at(-1) + widths.at(-1) > room);
  for (const row of table.rows) {
    const cells = names.map((_, at) => row.cells[at]);
    cells.forEach((cell, at) => (cell.style.left = `${lefts[at]}px`));
    cells[0].dataset.rest ??= cells.slice(1).map((cell) => cell.textContent).join(" · ");
  }
}

function copyOf(someRows, columns) {
  const copy = document.createElement("table");
  for (const [part, sources] of [[copy.createTHead(), table.tHead.rows], [copy.createTBody(), someRows]]) {
    for (const source of sources) {
      const row = part.appendChild(source.cloneNode());
      row.append(...columns.map((heading) => source.cells[heading.cellIndex].cloneNode(true)));
    }
  }
  // Chromium does not repeat a heading that holds a button.
  copy.querySelectorAll("button").forEach((button) => button.replaceWith(...button.childNodes));
  return copy;
}

// Columns that do not fit across the paper go on in further tables, each with the names again.
function layOutForPaper() {
  const shown = rows.filter((row) => !row.hidden);
  const printed = shown.filter((row, at) => printAll.checked || at < PRINTED_ROWS || isSelected(row));
  const columns = headings.filter((heading) => !heading.hidden);
  const whole = copyOf(printed, columns);
  whole.style.width = "min-content";
  paper.replaceChildren(whole);
  const widths = [...whole.rows[0].cells].map((cell) => cell.getBoundingClientRect().width);
  const room = paper.clientWidth - widths.slice(0, names.length).reduce((a, b) => a + b, 0);
  const panels = [];
  let used = Infinity;
  for (let at = names.length; at < columns.length; at++) {
    if (used + widths[at] > room) {
      panels.push([...names]);
      used = 0;
    }
    panels.at(-1).push(columns[at]);
    used += widths[at];
  }
  paper.replaceChildren(...panels.map((panel) => copyOf(printed, panel)));
  describe();
  if (printed.length < shown.length) {
    const also = shown.some(isSelected) ? " and all selected ones" : "";
    count.textContent += ` The first ${PRINTED_ROWS}${also} are printed.`;
  }
  if (panels.length > 1) count.textContent += ` The columns run on over ${panels.length} tables.`;
}

const outcomes = new Set([...headings, ...original].map((each) => each.dataset.outcome).filter(Boolean));
outcome.append(...[...outcomes].sort(alphabet.compare).map((name) => new Option(name, name)));
outcome.hidden = outcomes.size < 2;
printAll.parentElement.hidden = original.length <= PRINTED_ROWS;
controls.hidden = false;

headings.forEach((heading) => heading.addEventListener("click", () => sortBy(heading)));
controls.addEventListener("input", filter);
controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("reset", () => {
  arrange(original, []);
  setTimeout(filter); // the fields are cleared only after this event
});
addEventListener("resize", pinNames);
addEventListener("beforeprint", layOutForPaper);
addEventListener("afterprint", () => {
  paper.replaceChildren();
  describe();
});
filter();
