// The review as a file.

const LONGEST_CELL = 30000; // a spreadsheet would cut a longer one

// Enough of a row's own cells to tell it from another file's. One that only another round's page holds has none.
function recordOf(row) {
  const cells = page.record.map(([name, column]) => [name, page.rows[row]?.cells[column]]);
  const kept = [["given", classes[givenOf(row)]], ...cells].filter(([, text]) => text?.length <= LONGEST_CELL);
  return Object.fromEntries(kept);
}

function field(value) {
  let text = String(value ?? "");
  // A spreadsheet would run text that begins like a formula.
  if (/^(\s*[-=+@]|[\t\r])/.test(text) && !/^[-+][\d.,]+(e[-+]?\d+)?$/i.test(text)) text = `'${text}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download() {
  synchronise();
  const names = page.record.map(([name]) => name);
  const lines = [["row", "given", "decision", "action", ...names, "audit_note"]];
  for (const row of knownRows()) {
    const [code, own] = [decisionOf(row), new Map(Object.entries(recordOf(row)))];
    const action = { [UNSURE]: "unsure", [REMOVE]: "remove" }[code];
    const time = decidedAt(row) > UNDATED ? `Decided at ${new Date(decidedAt(row)).toISOString()}.` : ""; // as in layout.py
    const note = `${page.rows[row]?.note ?? page.note} ${time}`.trim();
    if (code !== OPEN) lines.push([row, own.get("given"), classes[code], action, ...names.map((name) => own.get(name)), note]);
  }
  if (page.gone && lines.length > 1) lines[1].push(`${lines[1].pop()} ${page.gone}`.trim());
  const text = lines.map((cells) => `${cells.map(field).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: page.review }).click();
  recordDownload();
  return lines.length - 1;
}
