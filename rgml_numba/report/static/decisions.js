// The decisions, which all tabs and rounds of one table share. Chromium lets any local file read what another has
// stored, so only numbers go there, under the table's digest. Each row has a key of its own, so that two tabs never
// write over each other: [time, decision, given label, ...the decisions that it replaced].

const entries = new Map();
let lastDownload = 0;
let isUnsaved = false;

const keyOf = (name) => `${page.key} ${name}`;
const isDecision = (code) => Number.isInteger(code) && code >= REMOVE && code < classes.length;
const givenOf = (row) => page.rows[row]?.given ?? entries.get(row)?.[2] ?? OPEN;
const inReview = (row) => page.verified[row]?.[0] ?? OPEN;
const inBrowser = (row) => entries.get(row)?.[1] ?? OPEN;
const knownRows = () => [...new Set([...Object.keys(page.verified).map(Number), ...entries.keys()])].sort((a, b) => a - b);
const reviewedAt = (row) => Date.parse(page.verified[row]?.[1]) || 0;

// The later of the browser's decision and that of the review which this round was made with. A download notes each
// decision's time, which stays when the file is copied or edited. A decision with none yields if the browser replaced it.
function standsInBrowser(row) {
  if (!entries.has(row)) return false;
  const [time, , , ...replaced] = entries.get(row);
  return !page.verified[row] || (reviewedAt(row) ? time > reviewedAt(row) : replaced.includes(inReview(row)));
}

const decisionOf = (row) => (standsInBrowser(row) ? inBrowser(row) : inReview(row));
const decidedAt = (row) => (standsInBrowser(row) ? entries.get(row)[0] : reviewedAt(row));
// To go back to the review's decision, or to none, is a change too if a download may hold another.
const isWaiting = (row) => standsInBrowser(row) && decidedAt(row) > lastDownload && (lastDownload || inBrowser(row) !== inReview(row));
const notDownloaded = () => [...entries.keys()].filter(isWaiting).length;

// Its time comes after all that this page knows of, even if the clock is behind.
function record(row, code) {
  const [before = 0, ...codes] = entries.get(row) ?? [];
  const time = Math.max(Date.now(), before + 1, reviewedAt(row) + 1, lastDownload + 1);
  entries.set(row, [time, code, givenOf(row), ...new Set([inReview(row), ...codes.toSpliced(1, 1)])]);
  synchronise();
}

function recordDownload() {
  lastDownload = [...entries.values()].reduce((latest, [time]) => Math.max(latest, time), lastDownload);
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
    for (const [row, code] of Object.entries(stored(page.codesKey) ?? {})) adopt(Number(row), code);
    const afterwards = keys.filter((key) => /^rgml audit [0-9a-f]{64}$/.test(key)).map(adoptLines);
    for (const [row, entry] of entries) if (times.get(row) !== entry[0]) store(keyOf(`row ${row}`), entry);
    const [known = 0] = storedNumbers("download");
    if (lastDownload > known) store(keyOf("download"), [lastDownload]);
    else lastDownload = known;
    for (const step of afterwards) step();
    isUnsaved = false;
  } catch {
    isUnsaved = true;
  }
}

// Earlier pages stored a class for each row, or whole lines. These have no time, so a review overrules them.
const UNDATED = 1;

function adopt(row, code) {
  if (Number.isInteger(row) && isDecision(code) && code >= 0 && !entries.has(row)) entries.set(row, [UNDATED, code, givenOf(row)]);
}

// Whole lines of the review, under a key that a table with a few other cells may share. Unless all the lines are this
// table's, they stay for the pages of their own table, without their cells. It returns the step that sees to that.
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
    if (fits) adopt(row, classes.indexOf(decision));
    left[row] = { row, decision, seenBy: key === page.linesKey ? page.codesKey : line.seenBy };
  }
  return () => (allAgree ? localStorage.removeItem(key) : lines.length && store(key, left));
}
