// Add a search box to each table, and sort the table when a column header is clicked.
for (const section of document.querySelectorAll("section.rows")) {
  const body = section.querySelector("tbody");
  const rows = [...body.rows];
  const rowTexts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  const searchBox = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search" });
  const matchCount = document.createElement("output");
  section.querySelector(".caption").append(searchBox, matchCount);
  searchBox.addEventListener("input", () => {
    const terms = searchBox.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, index) => (row.hidden = !terms.every((term) => rowTexts[index].includes(term))));
    matchCount.textContent = terms.length ? `${rows.filter((row) => !row.hidden).length} match` : "";
  });

  const headers = [...section.querySelectorAll("th")];
  headers.forEach((header, columnIndex) => {
    const isNumeric = header.classList.contains("number");
    const getSortKey = (row) => {
      const cell = row.cells[columnIndex];
      return isNumeric ? Number(cell.dataset.value?.replace("inf", "Infinity")) : cell.textContent;
    };
    header.tabIndex = 0;
    header.addEventListener("keydown", (event) => event.key === "Enter" && header.click());
    header.addEventListener("click", () => {
      const isDescending = header.ariaSort ? header.ariaSort === "ascending" : isNumeric;
      headers.forEach((other) => (other.ariaSort = null));
      header.ariaSort = isDescending ? "descending" : "ascending";
      const keyedRows = rows.map((row) => [getSortKey(row), row]);
      keyedRows.sort(([a], [b]) => {
        const order = isNumeric ? (a > b) - (a < b) : a.localeCompare(b, undefined, { numeric: true });
        return Number.isNaN(a) - Number.isNaN(b) || (isDescending ? -order : order);
      });
      body.replaceChildren(...keyedRows.map(([, row]) => row));
    });
  });
}
