// The review. The table's text reaches the page only through textContent, so it is never markup.
"use strict";

const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("data").textContent);
const { classes, cases } = page;
// Few classes are numbered from 1, unless some are digits themselves: the key 4 must never choose the label 5.
const isDigit = (name) => /^\d$/.test(name);
const isNumbered = classes.length < 10 && !classes.some(isDigit);
const classKeys = classes.map((name, code) => (isNumbered ? String(code + 1) : isDigit(name) ? name : null));

// For each decided row's number, the position of its class. Every page of this table shares them. Chromium lets any
// local file read what another has stored, so no text of the table goes there.
let decisions = {};
const records = { ...page.verified, ...Object.fromEntries(cases.map((found) => [found.row, found.record])) };
let shown = [];
let current = null;
let lastDecided = null;
const items = new Map();

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const label = (code) => element("bdi", `label c${code}`, classes[code]);
const decisionOf = (found) => decisions[found.row] ?? -1;

function withStorage(action) {
  try {
    action();
  } catch {
    byId("unsaved").hidden = false;
  }
}

function recall() {
  if (byId("unsaved").hidden) withStorage(() => (decisions = JSON.parse(localStorage.getItem(page.key)) ?? {}));
}

// Earlier pages stored whole lines of the review, under a key that a table with a few other cells may share.
// Unless all the lines are this table's, they stay for the pages of their own table, without their cells.
function adoptEarlier(key) {
  const lines = Object.values(JSON.parse(localStorage.getItem(key)));
  const agrees = (line) =>
    key === page.earlierKey &&
    line.seenBy !== page.key &&
    (!("given" in line) ||
      Object.entries(records[line.row] ?? {}).every(([name, cell]) => name === "decision" || line[name] === cell));
  const allAgree = lines.every(agrees);
  const left = {};
  for (const line of lines) {
    const { row, decision } = line;
    if (allAgree || (row in records && agrees(line))) decisions[row] ??= classes.indexOf(decision);
    left[row] = { row, decision, seenBy: key === page.earlierKey ? page.key : line.seenBy };
  }
  if (key === page.earlierKey) localStorage.setItem(page.key, JSON.stringify(decisions));
  if (allAgree) localStorage.removeItem(key);
  else localStorage.setItem(key, JSON.stringify(left));
}

function decide(code) {
  if (!current) return;
  recall(); // another tab may have added some
  if (code === null) delete decisions[current.row];
  else decisions[current.row] = code;
  withStorage(() => localStorage.setItem(page.key, JSON.stringify(decisions)));
  lastDecided = code === null ? null : current;
  drawItem(current);
  move(code === null ? 0 : 1);
}

function undo() {
  if (current && decisionOf(current) < 0) {
    if (!shown.includes(lastDecided)) return;
    show(lastDecided);
  }
  decide(null);
}

function move(step) {
  show(shown[shown.indexOf(current) + step] ?? current);
}

function filter(wanted) {
  const [kind, code, state] = ["kind", "class", "state"].map((id) => byId(id).value);
  shown = cases.filter(
    (found) =>
      found.kinds.includes(kind) &&
      (code === "" || found.given === Number(code)) &&
      (state === "" || (state === "decided") === decisionOf(found) >= 0),
  );
  items.clear();
  for (const found of shown) {
    const item = element("li");
    item.role = "option";
    item.onclick = () => show(found);
    items.set(found, item);
    drawItem(found);
  }
  byId("queue").replaceChildren(...items.values());
  show(wanted ?? shown.find((found) => decisionOf(found) < 0) ?? shown[0]);
}

function drawItem(found) {
  const decision = decisionOf(found);
  const other = decision < 0 ? found.suggested : decision;
  items.get(found).replaceChildren(
    element("span", "", found.row),
    element("span", "", label(found.given), ...(other === found.given ? [] : [" → ", label(other)])),
    decision < 0 ? element("span", "", percent(found.trust)) : element("span", "decided", "✓"),
  );
}

function percent(share) {
  return share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`;
}

function show(found) {
  items.get(current)?.removeAttribute("aria-selected");
  current = found ?? null;
  const done = shown.filter((other) => decisionOf(other) >= 0).length;
  byId("progress").textContent = `${done.toLocaleString("en")} of ${shown.length.toLocaleString("en")} decided`;
  byId("download").disabled = !Object.keys({ ...decisions, ...page.verified }).length;
  byId("case").hidden = !current;
  byId("empty").hidden = Boolean(current);
  if (!current) return;
  const item = items.get(current);
  item.ariaSelected = "true";
  item.scrollIntoView({ block: "nearest" });
  drawCase(current);
}

function drawCase(found) {
  const decision = decisionOf(found);
  const changes = found.suggested !== found.given;
  byId("heading").replaceChildren(`Row ${found.row}: given `, label(found.given));
  if (changes) byId("heading").append(", suggested ", label(found.suggested));
  byId("verdict").replaceChildren(`Trust in the given label: ${percent(found.trust)}. ${found.note} `);
  if (decision >= 0) byId("verdict").append(element("span", "decided", "Your decision: ", label(decision)));
  byId("kept").replaceChildren(label(found.given));
  byId("accepted").replaceChildren(label(found.suggested));
  byId("accept").hidden = !changes;
  byId("keep").ariaPressed = decision === found.given;
  byId("accept").ariaPressed = decision === found.suggested;
  byId("choose").ariaPressed = ![-1, found.given, found.suggested].includes(decision);

  drawCells(found);
}

function drawCells(found) {
  const heads = [
    ["This row", found.given],
    ...found.compared.map((code) => ["Usual for", code]),
    ...found.neighbours.map(([row, code]) => [`Row ${row}`, code]),
  ];
  // A strip of cells for the columns' names, one for this row, and one for each thing that it is compared with.
  const names = found.lines.map(([column, pull]) => {
    const fill = element("i");
    fill.style.width = `${pull}%`;
    return element("th", "name", element("bdi", "", page.columns[column]), pull ? element("span", "meter", fill) : "");
  });
  const strips = [[element("th", "", "Column"), ...names]];
  for (const [place, [title, code]] of heads.entries()) {
    const texts = found.lines.map((line) => line[place + 2]);
    if (texts.every((text) => text === "")) continue;
    const strip = [element("th", "", title, element("br"), label(code)), ...texts.map(drawCell)];
    if (place <= found.compared.length) for (const cell of strip) cell.classList.add(place ? "usual" : "own");
    strips.push(strip);
  }
  // A few columns, which are often long texts, read better with a line for each row.
  const lines = names.length <= 3 ? strips : strips[0].map((_, line) => strips.map((strip) => strip[line]));
  const [head, ...body] = lines.map((cells) => element("tr", "", ...cells));
  byId("cells").replaceChildren(element("thead", "", head), element("tbody", "", ...body));
  byId("cells").parentElement.scrollTop = 0;
}

function drawCell(text) {
  if (text === null) return element("td", "gap", "filled in");
  return element("td", text.length > 30 ? "long" : "", element("bdi", "", text));
}

function matches() {
  const typed = byId("search").value.trim().toLowerCase();
  const rank = (code) => {
    const name = classes[code].toLowerCase();
    return name === typed ? 0 : name.startsWith(typed) ? 1 : name.includes(typed) ? 2 : 3;
  };
  return [...classes.keys()].filter((code) => rank(code) < 3).sort((a, b) => rank(a) - rank(b));
}

function drawChoices() {
  const buttons = matches().map((code, place) => {
    const button = element("button", "", label(code));
    button.ariaPressed = place === 0;
    button.onclick = () => {
      byId("chooser").close();
      document.activeElement.blur();
      decide(code);
    };
    return button;
  });
  byId("choices").replaceChildren(...buttons);
}

function choose() {
  byId("search").value = "";
  drawChoices();
  byId("chooser").showModal();
}

// A row that was decided on another round's page has only its number here.
function reviewed() {
  const lines = Object.entries(decisions).map(([row, code]) => [row, { row, ...records[row], decision: classes[code] }]);
  return Object.values({ ...Object.fromEntries(lines), ...page.verified });
}

function field(value) {
  let text = String(value ?? "");
  // A spreadsheet would run text that begins like a formula.
  if (/^(\s*[-=+@]|[\t\r])/.test(text) && !/^[-+][\d.,]+(e[-+]?\d+)?$/i.test(text)) text = `'${text}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download() {
  const lines = [page.header, ...reviewed().map((record) => page.header.map((name) => record[name]))];
  const text = lines.map((cells) => `${cells.map(field).join(",")}\r\n`).join("");
  const link = element("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = page.review;
  link.click();
}

const actions = {
  k: () => decide(current.given),
  a: () => decide(current.suggested),
  c: choose,
  u: undo,
  arrowright: () => move(1),
  arrowleft: () => move(-1),
};
for (const [code, key] of classKeys.entries()) {
  if (key === null) continue;
  actions[key] = () => decide(code);
  byId("keys").append(element("span", "", element("kbd", "", key), " ", label(code)));
}
const buttons = { keep: "k", accept: "a", choose: "c", undo: "u", next: "arrowright", previous: "arrowleft" };
for (const [id, key] of Object.entries(buttons)) byId(id).onclick = actions[key];

document.onkeydown = (event) => {
  const action = actions[event.key.toLowerCase()];
  if (!action || !current || event.ctrlKey || event.metaKey || event.altKey || byId("chooser").open) return;
  event.preventDefault();
  // A key that is held down must not decide rows that nobody has looked at.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
};
byId("search").oninput = drawChoices;
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  byId("choices").firstChild?.click();
};
byId("filters").onchange = () => filter();
byId("download").onclick = download;
byId("overview").onclick = (event) => {
  const row = event.target.closest("[data-row]")?.dataset.row;
  const found = cases.find((other) => String(other.row) === row);
  if (!found) return;
  byId("kind").value = found.kinds[0];
  byId("class").value = byId("state").value = "";
  filter(found);
};

recall();
withStorage(() => Object.keys(localStorage).filter((key) => /^rgml audit [0-9a-f]{64}$/.test(key)).forEach(adoptEarlier));
filter();
