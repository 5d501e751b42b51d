// A combobox of the classes.

// The classes that have every typed word, the closest first. `likely` ones come first among equals.
function matching(typed, likely) {
  const [exact, wanted] = [typed.trim(), folded(typed)];
  const rank = (code) => {
    const name = folded(classes[code]);
    const hasWords = wanted.split(" ").every((word) => name.includes(word));
    return [classes[code] === exact, name === wanted, name.startsWith(wanted), name.includes(wanted), hasWords].indexOf(true);
  };
  const codes = [...new Set([...likely, ...classes.keys()])].filter((code) => code >= 0 && code < page.choosable);
  return codes.filter((code) => rank(code) >= 0).sort((a, b) => rank(a) - rank(b));
}

function choose(title, likely, chosen) {
  const [dialog, search, list] = ["chooser", "search", "choices"].map(byId);
  let [codes, active] = [[], -1];

  function activate(place) {
    active = place;
    for (const [other, option] of [...list.children].entries()) option.ariaSelected = String(other === active);
    search.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  function pick(code) {
    dialog.close();
    chosen(code);
  }

  search.oninput = () => {
    codes = matching(search.value, likely);
    const option = (code) => element("li", { id: `choice-${code}`, role: "option", onclick: () => pick(code) }, label(code));
    list.replaceChildren(...codes.map(option));
    list.scrollTop = 0;
    byId("matches").textContent = codes.length ? counted(codes.length, "label") : "No label matches.";
    activate(search.value.trim() && codes.length ? 0 : -1);
  };
  search.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    // The key that opened the chooser may still be down.
    if (step || event.key === "Enter" || (event.repeat && !search.value)) event.preventDefault();
    if (step && codes.length) activate((Math.max(active + step, -1) + codes.length) % codes.length);
    if (event.key === "Enter" && !event.repeat && active >= 0) pick(codes[active]);
  };
  byId("cancel").onclick = () => dialog.close();
  byId("choosing").textContent = title;
  search.value = "";
  dialog.showModal();
  search.oninput();
}
