"use strict";
const table = document.getElementById("results");
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows];
const words = rows.map((row) => [...row.cells].map((cell) => cell.textContent.toLowerCase()).join("\t"));
const search = document.getElementById("search");
const alphabet = new Intl.Collator(undefined, { numeric: true });

function filter() {
  const query = search.value.trim().toLowerCase();
  rows.forEach((row, at) => (row.hidden = !words[at].includes(query)));
  const shown = rows.filter((row) => !row.hidden).length;
  const of = query ? `${shown.toLocaleString("en")} of ` : "";
  document.getElementById("count").textContent = `${of}${rows.length.toLocaleString("en")} rows`;
}

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headings.forEach((each) => each.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = heading.classList.contains("text") ? alphabet.compare : (a, b) => a - b;
  const keyed = rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: cell.dataset.value ?? cell.textContent };
  });
  // Empty cells go last, whichever the direction.
  keyed.sort((a, b) => (a.key === "") - (b.key === "") || sign * compare(a.key, b.key));
  table.tBodies[0].replaceChildren(...keyed.map((each) => each.row));
}

headings.forEach((heading) => heading.addEventListener("click", () => sortBy(heading)));
search.addEventListener("input", filter);
filter();
