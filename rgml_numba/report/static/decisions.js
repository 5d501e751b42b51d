// The decisions, which all tabs and rounds of one table share. Chromium lets any local file read what another has
// stored, so only numbers go there, under the table's digest. Each row has a key of its own, so that two tabs never
// write over each other: [time, decision, given label, ...the decisions that it replaced].

const entries = new Map();
let downloads = [];
let isUnsaved = false;

const keyOf = (name) => `${page.key} ${name}`;
const isDecision = (code) => Number.isInteger(code) && code >= REMOVE && code < classes.length;
const givenOf = (row) => page.rows[row]?.given ?? entries.get(row)?.[2] ?? OPEN;
const inReview = (row) => page.verified[row]?.[0] ?? OPEN;
const inBrowser = (row) => entries.get(row)?.[1] ?? OPEN;
const knownRows = () => [...new Set([...Object.keys(page.verified).map(Number), ...entries.keys()])].sort((a, b) => a - b);

// The later of the browser's decision and that of the review which this round was made with.
function decisionOf(row) {
  if (!entries.has(row)) return inReview(row);
  if (!page.verified[row]) return inBrowser(row);
  const [[time, own, , ...replaced], [reviewed, saved]] = [entries.get(row), page.verified[row]];
  // A file may be newer than a decision and yet be a copy of an older download. It is no such copy if it was saved after
  // the decision was downloaded: then someone has edited it. `saved` is null if the file is not known.
  const isEdited = saved !== null && downloads.some((when) => time <= when && when < saved);
  return (saved !== null && time > saved) || (replaced.includes(reviewed) && !isEdited) ? own : reviewed;
}

function notDownloaded() {
  const last = Math.max(0, ...downloads);
  return [...entries].filter(([row, [time]]) => time > last && decisionOf(row) !== inReview(row)).length;
}

// Its time comes after all that this page knows of, even if the clock is behind.
function enter(row, code, time = Date.now()) {
  const [before = 0, ...codes] = entries.get(row) ?? [];
  const replaced = new Set([inReview(row), ...codes.toSpliced(1, 1)]);
  const latest = Math.max(time, before + 1, (page.verified[row]?.[1] ?? 0) + 1, Math.max(0, ...downloads) + 1);
  entries.set(row, time ? [latest, code, givenOf(row), ...replaced] : [1, code, givenOf(row)]);
}

function record(row, code) {
  enter(row, code);
  synchronise();
}

function recordDownload() {
  downloads.push([...entries.values()].reduce((latest, [time]) => Math.max(latest, time), Date.now()));
  synchronise();
}

function stored(key) {
  const text = localStorage.getItem(key);
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function storedNumbers(name) {
  const numbers = stored(keyOf(name));
  return Array.isArray(numbers) && numbers.every(Number.isFinite) ? numbers : [];
}

const store = (key, value) => localStorage.setItem(key, JSON.stringify(value));

// Takes in what is newer in the storage, and then stores what is newer here. What a full storage refuses stays in
// memory, and is tried again next time.
function synchronise() {
  try {
    const [keys, times] = [Object.keys(localStorage), new Map()];
    for (const key of keys.filter((other) => other.startsWith(keyOf("row ")))) {
      const row = Number(key.split(" ").pop());
      const entry = storedNumbers(`row ${row}`);
      if (!Number.isInteger(row) || !isDecision(entry[1]) || !isDecision(entry[2])) continue;
      times.set(row, entry[0]);
      if (entry[0] >= (entries.get(row)?.[0] ?? 0)) entries.set(row, entry);
    }
    const known = storedNumbers("downloads");
    downloads = [...new Set([...known, ...downloads])];
    const afterwards = [adoptCodes(), ...keys.filter((key) => /^rgml audit [0-9a-f]{64}$/.test(key)).map(adoptLines)];
    // Once a decision has overruled the review, no download may make it look the older.
    const overrules = (row) => page.verified[row]?.[1] >= entries.get(row)[0] && decisionOf(row) !== inReview(row);
    for (const row of [...entries.keys()].filter(overrules)) enter(row, inBrowser(row));
    for (const [row, entry] of entries) if (times.get(row) !== entry[0]) store(keyOf(`row ${row}`), entry);
    if (downloads.length > known.length) store(keyOf("downloads"), downloads);
    for (const step of afterwards) step?.();
    isUnsaved = false;
  } catch {
    isUnsaved = true;
  }
}

// The two forms in which earlier releases stored decisions. These have no time, so a review overrules them. Each
// function returns what is left to do once the decisions are safe in today's form.

let codesSeen = null;

// A class for each row. They stay, since such a page may still be in use: what it changes from now on is new.
function adoptCodes() {
  const codes = stored(page.codesKey);
  if (!codes) return null;
  const seen = stored(keyOf("earlier"));
  const before = (isUnsaved ? codesSeen : null) ?? seen;
  for (const row of Object.keys({ ...before, ...codes }).map(Number).filter(Number.isInteger)) {
    const code = codes[row] ?? OPEN;
    if (!isDecision(code) || code === before?.[row] || (code === OPEN && inBrowser(row) !== before?.[row])) continue;
    if (before || !entries.has(row)) enter(row, code, before ? Date.now() : 0);
  }
  codesSeen = codes;
  return () => JSON.stringify(seen) === JSON.stringify(codes) || store(keyOf("earlier"), codes);
}

// Whole lines of the review, under a key that a table with a few other cells may share. Unless all the lines are this
// table's, they stay for the pages of their own table, without their cells.
function adoptLines(key) {
  const lines = Object.values(stored(key) ?? {}).filter((line) => Number.isInteger(line?.row));
  const agrees = (line) =>
    key === page.linesKey &&
    line.seenBy !== page.codesKey &&
    (!("given" in line) || Object.entries(recordOf(line.row)).every(([name, cell]) => (line[name] ?? cell) === cell));
  const allAgree = lines.length > 0 && lines.every(agrees);
  const left = {};
  for (const line of lines) {
    const { row, decision } = line;
    const fits = allAgree || (row in page.rows && agrees(line));
    if (fits && !entries.has(row) && classes.includes(decision)) enter(row, classes.indexOf(decision), 0);
    left[row] = { row, decision, seenBy: key === page.linesKey ? page.codesKey : line.seenBy };
  }
  return () => (allAgree ? localStorage.removeItem(key) : lines.length && store(key, left));
}
