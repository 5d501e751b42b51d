// The list of rows, the row in view, and what each action does to them.

const cases = new Map(page.cases.map((found) => [found.row, found]));
const rowsOf = (kind) => page.queues[kind] ?? [];
const items = new Map(); // the rows of the list, in order, with their elements
const done = []; // this tab's actions, for undoing
let current = null; // null shows the closing summary

const isOpen = (row) => decisionOf(row) === OPEN;
const suggestionOf = (row) => (cases.get(row)?.suggested === givenOf(row) ? OPEN : (cases.get(row)?.suggested ?? OPEN));
const isClass = (code) => code >= 0 && code < page.choosable;
const isDisputed = (row) => entries.has(row) && row in page.verified && inBrowser(row) !== inReview(row);
const say = (...parts) => byId("status").replaceChildren(...parts);

function decide(code) {
  const row = current;
  synchronise();
  const before = decisionOf(row);
  if (code !== before) done.push({ row, before, after: code });
  record(row, code);
  say(`Row ${row}: `, code === givenOf(row) ? "kept " : "", label(code), ".");
  // On to a row that is not decided, so that a run of keys never overwrites one that is.
  const rows = [...items.keys()];
  const later = rows.slice(rows.indexOf(row) + 1);
  show(code === OPEN ? row : (later.find(isOpen) ?? (before === OPEN ? null : later[0])));
}

function undo() {
  const { row, before, after } = done.pop();
  synchronise();
  if (decisionOf(row) === after) {
    record(row, before);
    say(`Undone. Row ${row}: `, label(before), ".");
  } else say(`Not undone: another tab has changed row ${row}.`);
  visit(row);
}

function move(step) {
  const places = [...items.keys(), null];
  const place = places.indexOf(current) + step;
  if (place in places) show(places[place]);
}

// Shows a row, in another list if this one lacks it.
function visit(row) {
  if (items.has(row)) return show(row);
  byId("kind").value = Object.keys(page.queues).find((kind) => rowsOf(kind).includes(row)) ?? "decided";
  byId("class").value = byId("state").value = byId("find").value = "";
  filter(row);
}

function filter(wanted) {
  const [kind, code, state, text] = ["kind", "class", "state", "find"].map((id) => byId(id).value);
  const words = folded(text).split(" ").filter(Boolean);
  const textOf = (row) => folded([row, classes[givenOf(row)], ...Object.values(page.rows[row]?.cells ?? {})].join(" "));
  const states = { "": () => true, open: isOpen, decided: (row) => !isOpen(row), disputed: isDisputed };
  states.changed = (row) => decisionOf(row) >= 0 && decisionOf(row) !== givenOf(row);
  states.unsure = (row) => decisionOf(row) === UNSURE;
  states.remove = (row) => decisionOf(row) === REMOVE;
  const all = kind === "decided" ? knownRows().filter((row) => !isOpen(row) || isDisputed(row) || row === wanted) : rowsOf(kind);
  const rows = all.filter(
    (row) =>
      (code === "" || givenOf(row) === Number(code)) && states[state](row) && words.every((word) => textOf(row).includes(word)),
  );
  items.clear();
  for (const row of rows) items.set(row, element("li", { id: `row-${row}`, role: "option", onclick: () => show(row) }));
  byId("queue").replaceChildren(...items.values());
  const first = rows.find((row) => String(row) === text.trim()) ?? rows.find(isOpen);
  show(wanted ?? first ?? (kind === "listed" && rows.length === all.length ? null : rows[0]));
}

function show(row) {
  items.get(current)?.removeAttribute("aria-selected");
  current = row ?? null;
  draw();
  byId("evidence").scrollTop = 0;
  const [queue, item] = [byId("queue"), items.get(current)];
  queue.setAttribute("aria-activedescendant", item?.id ?? "");
  if (!item) return;
  item.ariaSelected = "true";
  // scrollIntoView would move the whole page, and the buttons with it.
  queue.scrollTop = Math.min(Math.max(queue.scrollTop, item.offsetTop + 2 * item.offsetHeight - queue.clientHeight), item.offsetTop);
}

function draw() {
  for (const [row, item] of items) if (item.decision !== decisionOf(row)) drawItem(row, item);
  const [rows, known] = [[...items.keys()], knownRows()];
  const [decided, waiting] = [known.filter((row) => !isOpen(row)), notDownloaded()];
  const left = rows.filter(isOpen).length;
  byId("progress").textContent = `${count(rows.length - left)} of ${count(rows.length)} decided`;
  Object.assign(byId("bar"), { max: rows.length || 1, value: rows.length - left });
  byId("waiting").textContent = waiting ? `${count(waiting)} not downloaded` : "";
  byId("unsaved").hidden = !isUnsaved;
  byId("kind").lastElementChild.textContent = `All decisions (${count(decided.length)})`;
  byId("download").disabled = byId("finish").disabled = !decided.length;
  drawButtons();
  byId("case").hidden = current === null;
  byId("closing").hidden = current !== null;
  if (current === null) drawClosing(left, decided);
  else drawCase(current);
}

function drawItem(row, item) {
  const [given, decision, found] = [givenOf(row), (item.decision = decisionOf(row)), cases.get(row)];
  const other = decision === OPEN ? suggestionOf(row) : decision;
  const mark = rowsOf("random").includes(row) ? "random" : Number.isFinite(found?.trust) ? percent(found.trust) : "";
  item.replaceChildren(
    span("number", row),
    span("labels", given === OPEN ? "" : label(given), " ", other === given || other === OPEN ? "" : span("", "→\u00a0", label(other))),
    decision === OPEN ? span("soft", mark) : element("span", { className: "decided", role: "img", ariaLabel: "decided" }, "✓"),
  );
}

// What can be done now. A button that cannot be used keeps its place and the focus.
function offers() {
  const [isRow, given, suggested] = [current !== null, givenOf(current), suggestionOf(current)];
  const near = (cases.get(current)?.others ?? []).map(givenOf);
  const likely = [...(cases.get(current)?.classes ?? []).map(({ code }) => code).reverse(), ...near];
  return {
    keep: isClass(given) && (() => decide(given)),
    accept: isClass(suggested) && (() => decide(suggested)),
    choose: isRow && (() => choose(`Choose a label for row ${current}`, likely, decide)),
    unsure: isRow && (() => decide(UNSURE)),
    remove: isRow && (() => decide(REMOVE)),
    clear: isRow && !isOpen(current) && !(current in page.verified) && (() => decide(OPEN)),
    undo: done.length > 0 && undo,
    previous: items.size > 0 && current !== items.keys().next().value && (() => move(-1)),
    next: isRow && (() => move(1)),
  };
}

function drawButtons() {
  const [decision, given, suggested] = [decisionOf(current), givenOf(current), suggestionOf(current)];
  for (const [id, action] of Object.entries(offers())) byId(id).ariaDisabled = String(!action);
  byId("kept").replaceChildren(isClass(given) ? label(given) : "");
  byId("accepted").replaceChildren(isClass(suggested) ? label(suggested) : current === null ? "" : "no suggestion");
  const codes = { keep: given, accept: suggested, unsure: UNSURE, remove: REMOVE, choose: decision };
  const pressed = decision !== OPEN && Object.keys(codes).find((id) => codes[id] === decision);
  for (const id in codes) byId(id).ariaPressed = String(id === pressed);
}

function drawCase(row) {
  const [found, given, suggested, decision] = [cases.get(row), givenOf(row), suggestionOf(row), decisionOf(row)];
  const heading = [`Row ${row}`, ...(given === OPEN ? [] : [": given ", label(given)])];
  if (suggested !== OPEN) heading.push(", suggested ", label(suggested));
  setHeading(...heading);
  const verdict = [];
  if (decision !== OPEN) verdict.push(span("decided", "Your decision: ", label(decision), "."), " ");
  if (isDisputed(row)) {
    const [where, code] = decision === inReview(row) ? ["This browser", inBrowser(row)] : ["The review", inReview(row)];
    verdict.push(span("warning", `${where} has another: `, label(code), "."), " ");
  }
  const copies = page.sets[found?.set];
  const others = copies?.rows.filter((other) => other !== row) ?? [];
  if (others.length && !copies.more && others.every((other) => decisionOf(other) === REMOVE)) {
    verdict.push(span("warning", "Its copies are to be removed, so this is the last."), " ");
  }
  // A random row is there to check the model, whose opinion would sway the check.
  const isRandom = rowsOf("random").includes(row);
  if (isRandom) verdict.push("Decide it even if it looks right: the interval rests on such rows. ");
  else if (Number.isFinite(found?.trust)) verdict.push(`Trust in the given label: ${percent(found.trust)}. `);
  verdict.push(row in page.rows ? (found?.remark ?? "") : "It was decided on another round's page, which has its cells.");
  byId("verdict").replaceChildren(...verdict);
  const columns = page.record.map(([, column]) => [column, 0]);
  if (row in page.rows) drawEvidence(byId("cells"), found ?? { row, columns, classes: [], others: [] });
  else byId("cells").replaceChildren();
}

// A screen reader reads it out whenever it changes.
function setHeading(...parts) {
  if (span("", ...parts).textContent !== byId("heading").textContent) byId("heading").replaceChildren(...parts);
}

function drawClosing(left, decided) {
  const isFiltered = ["class", "state", "find"].some((id) => byId(id).value);
  if (left) setHeading(`End of the list: ${counted(left, "row")} still to decide`);
  else if (items.size) setHeading(`Finished: every row of this list is decided`);
  else setHeading(isFiltered ? "No row matches the filters" : "This list has no rows");
  byId("empty").hidden = items.size > 0 || isFiltered || byId("kind").value !== "listed";
  const tally = { kept: 0, changed: 0, unsure: 0, removed: 0 };
  for (const row of decided) {
    const code = decisionOf(row);
    tally[{ [UNSURE]: "unsure", [REMOVE]: "removed", [givenOf(row)]: "kept" }[code] ?? "changed"] += 1;
  }
  for (const name in tally) byId(`tally-${name}`).textContent = count(tally[name]);
  const resume = (text, row) => element("button", { onclick: () => (visit(row), byId("evidence").focus()) }, text);
  const buttons = left ? [resume("Go to the first of them", [...items.keys()].find(isOpen))] : [];
  for (const { value, dataset } of byId("kind").options) {
    const open = rowsOf(value).filter((row) => isOpen(row) && !items.has(row));
    if (open.length) buttons.push(resume(`${dataset.name}: ${count(open.length)} left`, open[0]));
  }
  byId("resume").replaceChildren(...buttons);
}
