// A click on a column's head sorts by it: the best first, then the reverse, then as it was.
for (const table of document.querySelectorAll(".ip-table table:has(thead)")) {
  const body = table.tBodies[0];
  const rows = [...(body?.rows ?? [])];
  const heads = [...table.tHead.rows[0].cells];
  if (rows.length < 2) continue;
  heads.forEach((head, column) => {
    const text = (row) => row.cells[column].textContent.trim();
    const number = (row) => parseFloat(text(row).replace("−", "-").replace("e−", "e-").replace(/[,<]/g, "").replace("inf", "Infinity"));
    const isNumeric = head.classList.contains("number");
    const isBlank = (row) => (isNumeric ? Number.isNaN(number(row)) : text(row) === "–");
    const order = (a, b) => (isNumeric ? number(a) - number(b) : text(a).localeCompare(text(b), "en", { numeric: true }));
    const ways = head.textContent.includes("↑") ? ["descending", "ascending"] : ["ascending", "descending"];
    const button = Object.assign(document.createElement("button"), { type: "button", title: "Sort" });
    if (!head.textContent) button.ariaLabel = "Sort by name";
    button.append(...head.childNodes);
    head.append(button);
    button.addEventListener("click", () => {
      const way = ways[ways.indexOf(head.ariaSort) + 1] ?? null;
      for (const other of heads) other.ariaSort = other === head ? way : null;
      const sign = way === "descending" ? -1 : 1;
      body.append(...(way ? rows.toSorted((a, b) => isBlank(a) - isBlank(b) || sign * order(a, b) || 0) : rows));
    });
  });
}
