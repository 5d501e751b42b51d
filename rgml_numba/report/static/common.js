// What all the scripts use. The table's text reaches the page only as text nodes, so it is never markup.
"use strict";

const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("data").textContent);
const { classes } = page;
// A decision is the position of a class, or one of these.
const [OPEN, UNSURE, REMOVE] = [-1, -2, -3];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const span = (className, ...children) => element("span", { className }, ...children);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`);
// As people type it: "top up" for "Top_Up", and "sao" for "São".
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// A long name may wrap after its underscores.
const wrapping = (name) => name.split(/(?<=_)/).flatMap((part, place) => (place ? [element("wbr"), part] : [part]));

function label(code) {
  if (code < 0) return span("action", ["not decided", "unsure", "remove"][-1 - code]);
  return element("bdi", { className: `label c${code}` }, ...wrapping(classes[code] || "no label"));
}
