// Keys and clicks. One gesture decides one row, and only a row that is in view.

const KEYS = { k: "keep", a: "accept", c: "choose", s: "unsure", r: "remove", x: "clear", u: "undo" };
const MOVES = { ArrowLeft: "previous", ArrowRight: "next" };
// Few classes are numbered from 1, unless some are numbers themselves: the key 4 must never choose the label 5.
// If one takes more than a key, no digit counts, since to type 10 would decide two rows, and -1 would give the label 1.
const names = classes.slice(0, page.choosable);
const numbers = names.filter((name) => /^[-+.]?\d/.test(name));
const digits = new Map();
if (numbers.every((name) => name.length === 1)) for (const name of numbers) digits.set(name, names.indexOf(name));
if (!numbers.length && names.length < 10) for (const code of names.keys()) digits.set(String(code + 1), code);
byId("keys").append(...[...digits].map(([key, code]) => span("", element("kbd", {}, key), " ", label(code))));

function actionOf({ key, shiftKey, target }) {
  if (digits.has(key)) return current !== null && (() => decide(digits.get(key))); // some keyboards shift their digits
  if (shiftKey) return null;
  const inList = target === byId("queue") && { ArrowUp: "previous", ArrowDown: "next" }[key];
  return offers()[inList || MOVES[key] || (byId("shortcuts").checked && KEYS[key.toLowerCase()])];
}

function isInView() {
  const { top, bottom } = byId("heading").getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

document.onkeydown = (event) => {
  const { key, target } = event;
  if (event.repeat && key === "Enter") event.preventDefault(); // it would press the button in focus again and again
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target.closest("dialog") || byId("chooser").open) return;
  if (target.matches("select, input[type=search]")) {
    if (key === "Escape" || (key === "Enter" && target.matches("input"))) {
      event.preventDefault();
      byId("evidence").focus();
    }
    return;
  }
  if (key === " " && target === byId("evidence")) {
    event.preventDefault(); // at the row's end it would scroll the page, and the buttons with it
    target.scrollBy(0, (event.shiftKey ? -0.8 : 0.8) * target.clientHeight);
  }
  const [action, isMove] = [actionOf(event), key.startsWith("Arrow")];
  if (!action || (digits.has(key) && !byId("shortcuts").checked) || (isMove && target.closest("#overview"))) return;
  event.preventDefault();
  if (event.repeat && !isMove) return;
  if (target === document.body) byId("evidence").focus({ preventScroll: true }); // so that ↓ scrolls the row
  if (isInView()) action();
  else byId("review").scrollIntoView();
};

// The second click of a double click would fall on the next row, or on whatever has come under the pointer.
const isRepeatable = (target) => target.closest("#previous, #next, summary, input, select, label");
addEventListener("click", (event) => event.detail > 1 && !isRepeatable(event.target) && event.stopPropagation(), true);

// After a click the focus goes to the row, so that Space scrolls it and does not press the button again.
function onPress(id, action) {
  byId(id).onmousedown = (event) => event.preventDefault();
  byId(id).onclick = (event) => {
    if (event.detail) byId("evidence").focus({ preventScroll: true });
    action();
  };
}

for (const id in offers()) onPress(id, () => offers()[id] && offers()[id]());
for (const id of ["download", "finish"]) {
  onPress(id, () => {
    say(`Downloaded ${counted(download(), "decision")}. Use the newest file.`);
    draw();
  });
}
for (const id of ["kind", "class", "state"]) byId(id).onchange = () => filter();
byId("find").oninput = () => filter();

function review(row) {
  visit(row);
  byId("review").scrollIntoView();
  byId("evidence").focus({ preventScroll: true });
}

byId("overview").onclick = (event) => {
  const row = event.target.closest("[data-row]")?.dataset.row;
  if (row === undefined) return;
  event.preventDefault();
  review(Number(row));
};
for (const set of document.querySelectorAll("[data-set]")) {
  set.ontoggle = () => set.open && drawSet(set.querySelector("table"), page.sets[set.dataset.set]);
}
byId("disputes").onclick = () => {
  byId("class").value = byId("find").value = "";
  [byId("kind").value, byId("state").value] = ["decided", "disputed"];
  filter();
};

function refresh() {
  synchronise();
  draw();
}

onstorage = ({ key }) => (key === null || (key.startsWith(page.key) && key !== keyOf("trial"))) && refresh();
onresize = draw;
onpageshow = ({ persisted }) => persisted && refresh();
onbeforeunload = (event) => {
  if (isUnsaved && notDownloaded()) event.preventDefault();
};

synchronise();
try {
  store(keyOf("trial"), 0); // a full storage should be known before the first decision
  localStorage.removeItem(keyOf("trial"));
} catch {
  isUnsaved = true;
}
const disputes = knownRows().filter(isDisputed).length;
byId("disputed").hidden = !disputes;
byId("disputes").textContent = `Show ${counted(disputes, "row")}`;
filter();
