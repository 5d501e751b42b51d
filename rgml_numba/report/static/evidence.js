// Rows side by side. A strip is a row, or the usual values of a class: a title, a look, and a text for each column.

function rowStrip(row, columns, look, withLabel = true) {
  const { cells, gaps = [] } = page.rows[row];
  const decision = look === "own" ? OPEN : decisionOf(row);
  const title = [look === "own" ? "This row" : `Row ${row}`, ...(withLabel ? [": ", label(givenOf(row))] : [])];
  if (decision !== OPEN) title.push(" ", span("decided", ...(decision === givenOf(row) ? ["✓ kept"] : ["→ ", label(decision)])));
  return { title, look, texts: columns.map((column) => (gaps.includes(column) ? null : cells[column])) };
}

// With fewer of the nearest rows if that keeps both classes in sight.
function drawEvidence(table, found) {
  for (const most of [3, 2, 1]) {
    drawTable(table, found.columns, groupsOf(found, most));
    if (table.offsetWidth <= table.parentElement.clientWidth) return;
  }
  table.classList.add("tight");
}

// The row, its copies, and then the usual values and the nearest rows of each class.
function groupsOf(found, most) {
  const columns = found.columns.map(([column]) => column);
  const copies = (page.sets[found.set]?.rows ?? []).filter((row) => row !== found.row);
  return [
    { title: [], strips: [rowStrip(found.row, columns, "own", copies.length > 0)] },
    { title: ["Its copies"], strips: copies.map((row) => rowStrip(row, columns, "copy")) },
    ...found.classes.map(({ code, usual, rows }) => ({
      title: [code === givenOf(found.row) ? "Nearest with its label, " : "Nearest labelled ", label(code)],
      strips: [{ title: ["Usual"], look: "usual", texts: usual }, ...rows.slice(0, most).map((row) => rowStrip(row, columns, "near", false))],
    })),
    { title: ["Other near rows"], strips: found.others.slice(0, most).map((row) => rowStrip(row, columns, "near")) },
  ];
}

function drawSet(table, { rows, columns }) {
  const strips = rows.map((row) => rowStrip(row, columns, "copy"));
  drawTable(table, columns.map((column) => [column, 0]), [{ title: [], strips }]);
}

function drawTable(table, columns, groups) {
  for (const group of groups) group.strips = group.strips.filter(({ look, texts }) => look !== "usual" || texts.some(Boolean));
  groups = groups.filter(({ strips }) => strips.length);
  const first = groups[0].strips[0];
  const head = (scope, ...children) => element("th", { scope }, ...children);
  const line = (...cells) => element("tr", {}, ...cells);
  const name = (scope, [column, pull]) => {
    const meter = element("meter", { max: 100, value: pull, ariaLabel: "Part in the doubt" });
    return head(scope, element("bdi", {}, ...wrapping(page.columns[column])), pull && columns.length > 1 ? meter : "");
  };
  // A few columns, which are often long texts, read better with a line for each row.
  const isByRow = columns.length <= 3;
  table.className = isByRow ? "by-row" : "by-column";
  if (isByRow) {
    const body = ({ title, strips }) => {
      const caption = element("th", { scope: "rowgroup", colSpan: columns.length + 1, className: "group" }, ...title);
      const cells = (strip) => columns.map(([column], place) => drawCell(strip, first, place, columns.length > 1 ? page.columns[column] : ""));
      const lines = strips.map((strip) => element("tr", { className: strip.look }, head("row", ...strip.title), ...cells(strip)));
      return element("tbody", {}, title.length ? line(caption) : "", ...lines);
    };
    table.replaceChildren(element("thead", {}, line(head("col", "Row"), ...columns.map((c) => name("col", c)))), ...groups.map(body));
    return;
  }
  const strips = groups.flatMap((group) => group.strips.map((strip, place) => ({ ...strip, group, starts: !place })));
  const captions = groups.map(({ title, strips: { length } }) =>
    element(title.length ? "th" : "td", { scope: "colgroup", colSpan: length, className: "group starts" }, ...title),
  );
  const heads = strips.map(({ title, look, starts }) => element("th", { scope: "col", className: `${look} ${starts ? "starts" : ""}` }, ...title));
  // A narrow window has no room for the heads, so each cell carries its own.
  const labelOf = ({ group }, place) => [heads[place].textContent, group.title[1]?.textContent].filter(Boolean).join(": ");
  const cells = (row) => strips.map((strip, place) => drawCell(strip, strips[0], row, labelOf(strip, place)));
  table.replaceChildren(
    element("thead", {}, groups.length > 1 ? line(element("td", {}), ...captions) : "", line(head("col", "Column"), ...heads)),
    element("tbody", {}, ...columns.map((column, row) => line(name("row", column), ...cells(row)))),
  );
}

// A copy's cell is marked where it differs from the first row's, and another row's where it is the same.
function drawCell(strip, first, place, name) {
  const text = strip.texts[place];
  const isSame = text === first.texts[place];
  const mark = strip === first ? "" : strip.look === "copy" ? (isSame ? "" : "differs") : isSame ? "same" : "";
  const looks = [strip.look, mark, strip.starts && "starts", text === null && "gap", text?.length > 40 && "long"];
  const cell = element("td", { className: looks.filter(Boolean).join(" ") }, element("bdi", {}, text ?? "no value"));
  cell.dataset.name = name;
  if (strip.look !== "own" && text?.length > 400) {
    const button = element("button", { className: "more", ariaExpanded: "false" }, "Show all");
    button.onclick = () => {
      button.ariaExpanded = String(!cell.classList.toggle("clamped"));
      button.textContent = button.ariaExpanded === "true" ? "Show less" : "Show all";
    };
    cell.classList.add("clamped");
    cell.append(button);
  }
  return cell;
}
