"""Reviews of two real tables in a browser, in which no gesture may change a decision by accident."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB

import rgml_numba as rg
from rgml_numba.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")

LONG = "My card " + "is still not here and " * 60 + "that is the end."
BLOCKED = (
    "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})"
)
FILL = """() => {
    for (let size = 1 << 22, n = 0; size; )
        try { localStorage.setItem(`x${n++}`, "x".repeat(size)) } catch { size >>= 1 }
}"""


@pytest.fixture(scope="module")
def credit(shared, tmp_path_factory):
    """`credit(name, *options)` is a page of credit-g, in which every ninth label is wrong."""
    folder, table = tmp_path_factory.mktemp("credit"), pd.read_csv(shared / "data/tables/credit-g.csv")
    truth = table.pop("label")
    chances = cross_val_predict(GaussianNB(), pd.get_dummies(table), truth, method="predict_proba")
    chances = 0.1 * chances + 0.9 * pd.get_dummies(truth).to_numpy()
    table[["p bad", "p good"]] = chances
    table["label"] = truth.where(table.index % 9 > 0, truth.map({"good": "bad", "bad": "good"}))
    table.to_csv(folder / "credit.csv", index=False)

    def page(name="first", *options):
        if not (path := folder / f"{name}.html").exists():
            arguments = [folder / "credit.csv", "--label", "label", "--probabilities", "p ", "--report", path]
            assert main(["audit", "--next", "12", *map(str, [*arguments, *options])]) == 0
        return path

    page.given = dict(enumerate(table["label"], 2))
    page.truth = dict(enumerate(truth, 2))
    return page


@pytest.fixture(scope="module")
def banking(shared, tmp_path_factory):
    """A page of some of Banking77's classes from Python, with one long text, and the table."""
    table = pd.read_csv(shared / "data/banking77_test.csv")
    table = table[table["category"].str.contains("top_up|card_|balance")].reset_index(drop=True)
    table.loc[len(table) - 1, "text"] = LONG
    table.loc[len(table)] = [table["text"][0], "pending_top_up"]
    words = TfidfVectorizer().fit_transform(table["text"])
    chances = cross_val_predict(MultinomialNB(alpha=0.05), words, table["category"], method="predict_proba")
    audit = rg.audit(rg.Predictions(chances, np.unique(table["category"])), [*table["text"]], table["category"])
    rg.write_report(audit, [*table["text"]], path := tmp_path_factory.mktemp("banking") / "audit.html")
    return path, table


@pytest.fixture
def tab(visit, credit):
    return visit(credit())


@pytest.fixture
def texts(visit, banking):
    return visit(banking[0])


def middle(tab, selector):
    box = tab.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_undo_takes_back_the_last_action_and_then_those_before_it(tab, credit):
    rows = tab.rows[:4]
    tab.press(*"aaaa")
    tab.show(rows[1])
    tab.press("k")
    accepted = {row: credit.truth[row] for row in rows}
    assert tab.download() == accepted | {rows[1]: credit.given[rows[1]]}
    assert tab.row == tab.rows[4]
    for left in range(4, -1, -1):
        tab.press("u")
        assert tab.download() == dict([*accepted.items()][:left])
    tab.press("u", "k", "ArrowLeft", "x")
    assert tab.download() == {}


def test_typing_in_a_filter_changes_only_the_filter(tab):
    for control in "#class", "#find", "#kind", "#state":
        tab.reload()
        tab.focus(control)
        tab.keyboard.type("bad kr1")
    assert tab.download() == {}
    tab.reload()
    tab.focus("#class")
    tab.keyboard.type("bad")
    assert {*tab.locator("#queue .labels > .label").all_text_contents()} == {"bad"}
    tab.press("Escape", "k")
    assert [*tab.download().values()] == ["bad"]


@pytest.mark.parametrize("width", [390, 1000, 1400])
def test_the_buttons_stay_put(visit, banking, width):
    tab = visit(banking[0], width=width)
    places = "[...actions.children].map((button) => JSON.stringify(button.getBoundingClientRect()))"
    first, rows = tab.evaluate(places), tab.rows
    for button in ["#accept", "#accept", "#next", "#next", "#keep", "#unsure", "#remove"]:
        tab.mouse.click(*middle(tab, button))
        assert tab.evaluate(places) == first
    assert tab.download().keys() == {*rows[:2], *rows[4:7]}


def test_one_gesture_decides_one_row(tab):
    rows = tab.rows
    tab.dblclick("#accept")
    tab.evaluate("addEventListener('keydown', (event) => (window.scrolls ??= !event.defaultPrevented))")
    tab.press("Space", "Enter")
    assert tab.evaluate("scrolls") is False
    for _ in range(4):
        tab.keyboard.down("k")
    tab.keyboard.up("k")
    tab.focus("#unsure")
    for _ in range(4):
        tab.keyboard.down("Enter")
    tab.keyboard.up("Enter")
    tab.dblclick("#choose")
    tab.dblclick("#choice-0")
    tab.press(*(f"{modifier}+{key}" for modifier in ("Control", "Meta", "Alt", "Shift") for key in "aku"))
    assert tab.download().keys() == {*rows[:4]}
    tab.dblclick("#undo")
    assert tab.download().keys() == {*rows[:3]}


def test_keys_decide_no_row_that_is_out_of_sight_and_can_be_turned_off(tab):
    tab.evaluate("scrollTo(0, 1e5)")
    tab.press("a")
    tab.uncheck("#shortcuts")
    tab.press("a", "1")
    assert tab.download() == {}


def test_two_tabs_share_their_decisions(visit, credit):
    older, newer = visit(credit()), visit(credit())
    rows = older.rows
    older.press("k")
    newer.wait_for_selector("text=1 of 12 decided")
    newer.press("r", "s")
    older.wait_for_selector("text=2 of 12 decided")
    older.press("u")  # the other tab has changed that row since
    assert "another tab" in older.inner_text("#status")
    assert older.download() == {rows[0]: "remove", rows[1]: "unsure"}


@pytest.mark.parametrize("has_notes", [False, True])
def test_a_decision_that_was_changed_after_the_download_stands_in_the_next_round(
    tab, credit, tmp_path, has_notes
):
    first, second, third = tab.rows[:3]
    tab.press(*"aar")
    before = tab.download("old.csv")
    tab.show(first)
    tab.press("k")
    copy = pd.read_csv(tmp_path / "old.csv")
    copy.drop(columns=[] if has_notes else "audit_note").to_csv(tmp_path / "old.csv", index=False)
    tab.goto(credit(f"changed {has_notes}", "--verified", tmp_path / "old.csv").as_uri())
    assert {first, second, third}.isdisjoint(tab.rows)
    assert tab.download() == before | {first: credit.given[first]}

    tab.click("#disputes")
    assert (tab.rows, "The review has another" in tab.inner_text("#verdict")) == ([first], True)
    tab.select_option("#state", "")
    assert tab.rows == sorted(before)
    tab.fill("#find", str(third))
    tab.press("Enter", "s")
    tab.reload()
    assert tab.download() == before | {first: credit.given[first], third: "unsure"}


def test_an_older_download_yields_to_the_browser_and_an_edited_one_does_not(tab, credit, tmp_path):
    row = tab.row
    tab.press("a")
    tab.download("older.csv")
    tab.show(row)
    tab.press("s")
    tab.download("newer.csv")
    copy = shutil.copyfile(tmp_path / "older.csv", tmp_path / "copy.csv")  # now the newest file
    tab.goto(credit("older", "--verified", copy).as_uri())
    assert tab.download() == {row: "unsure"}

    edited = pd.read_csv(tmp_path / "newer.csv").assign(decision=credit.truth[row], action="")
    edited.to_csv(tmp_path / "newer.csv", index=False)
    tab.goto(credit("edited", "--verified", tmp_path / "newer.csv").as_uri())
    assert tab.download() == {row: credit.truth[row]}
    tab.evaluate("Date.now = () => 1e12")  # a clock that is behind
    tab.click("#disputes")
    tab.press("r")
    assert tab.download() == tab.download() == {row: "remove"}


def test_a_decision_of_a_row_that_this_page_lacks_can_be_found_and_changed(visit, credit):
    tab = visit(credit("all", "--next", 150, "--random", 1))
    on_first = visit(credit()).evaluate("Object.keys(page.rows).map(Number)")
    tab.show(row := next(row for row in tab.rows if row not in on_first))
    tab.press("s")
    tab.goto(credit().as_uri())
    tab.select_option("#kind", "decided")
    tab.press("Escape", "k")
    assert tab.download() == {row: credit.given[row]}


@pytest.mark.parametrize("is_blocked", [False, True])
def test_without_storage_the_page_says_so_and_holds_the_decisions(visit, credit, is_blocked):
    tab = visit(credit(), BLOCKED * is_blocked)
    rows = tab.rows
    tab.press("s")
    if not is_blocked:
        tab.evaluate(FILL)
    tab.press("s", "r")
    assert tab.is_visible("#unsaved")
    asks = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert tab.evaluate(asks)
    assert tab.download() == dict(zip(rows, ["unsure", "unsure", "remove"], strict=False))
    assert not tab.evaluate(asks)
    if not is_blocked:
        tab.evaluate("localStorage.removeItem('x0')")
        tab.press("s")
        tab.reload()
        assert (len(tab.download()), tab.is_visible("#unsaved")) == (4, False)


def test_what_the_pages_before_stored_is_taken_over_and_damaged_entries_are_not(tab):
    a, b = tab.rows[:2]
    tab.evaluate("localStorage[page.key + ' row 7'] = '{', localStorage[page.key + ' row 8'] = '[1,9]'")
    tab.evaluate("(text) => localStorage.setItem(page.codesKey, text)", json.dumps({a: 0, b: 1, 9: 7}))
    tab.reload()
    tab.show(a)
    tab.press("s")
    tab.reload()
    assert tab.download() == {a: "unsure", b: "good"}


def test_clearing_a_downloaded_decision_calls_for_another_download(tab):
    tab.press(*"aa")
    tab.download()
    assert tab.inner_text("#waiting") == ""
    tab.press("ArrowLeft", "x")
    assert tab.inner_text("#waiting") == "1 not downloaded"


@pytest.mark.parametrize(
    ("classes", "typed", "decided"), [([0, 1, 10], "10", []), ([-1, 0, 1], "-1", []), ([1, 4, 5], "4", ["4"])]
)
def test_typing_a_number_never_gives_another_label(visit, tmp_path, classes, typed, decided):
    X, codes = np.random.default_rng(0).random((30, 2)), np.arange(30) % 3
    own = rg.Predictions(0.7 * np.eye(3)[np.r_[1, codes[1:]]] + 0.1, classes)
    rg.write_report(rg.audit(own, X, np.take(classes, codes)), X, tmp_path / "audit.html", count=5)
    tab = visit(tmp_path / "audit.html")
    tab.keyboard.type(typed)
    assert [*tab.download().values()] == decided


def test_unsure_and_remove_go_round_to_the_corrected_table(tab, credit, tmp_path, capsys):
    unsure, removed, mended = tab.rows[:3]
    tab.press(*"sra")
    tab.download()
    tab.goto(credit("actions", "--verified", tmp_path / "review.csv").as_uri())
    assert {unsure, removed, mended}.isdisjoint(tab.rows)
    source = credit().with_name("credit.csv")
    arguments = [source, tmp_path / "review.csv", "--label", "label", "-o", tmp_path / "out.csv"]
    assert main(["correct", *map(str, arguments)]) == 0
    expected = pd.read_csv(source)
    expected.loc[mended - 2, "label"] = credit.truth[mended]
    assert pd.read_csv(tmp_path / "out.csv").equals(expected.drop(removed - 2).reset_index(drop=True))
    assert "Removed 1 row. Unsure, and left as given: 1 label." in capsys.readouterr().err


def test_a_text_is_shown_whole_beside_the_nearest_rows_of_both_classes(texts, banking):
    table = banking[1]
    seen = texts.evaluate(
        """page.queues.listed.map((row) => (show(row), [row, heading.textContent,
        [...cells.tBodies].map((body) => [...body.querySelectorAll("td bdi")].map((c) => c.textContent))]))"""
    )
    label_of = dict(zip(table["text"].str.strip(), table["category"], strict=True))
    assert len(seen) > 30
    for row, heading, ((own,), *groups) in seen:
        labels = [{label_of[text] for text in group} for group in groups if len(group) == 3]
        assert own == table["text"][row].strip()
        assert {table["category"][row]} in labels
        assert "suggested" not in heading or {heading.rpartition(" ")[2]} in labels
    texts.show(len(table) - 2)
    assert texts.inner_text("#cells td.own") == LONG


def test_the_chooser_is_a_combobox(texts):
    def active():
        return texts.inner_text(f"#{texts.get_attribute('#search', 'aria-activedescendant')}")

    row = texts.row
    for _ in range(3):
        texts.keyboard.down("c")
    texts.keyboard.up("c")
    texts.press("Enter")
    assert texts.get_by_role("combobox", name="Part of a label").input_value() == ""
    texts.keyboard.type("zz\n")
    assert texts.inner_text("#matches") == "No label matches."
    texts.get_by_role("button", name="Cancel").click()
    texts.press("c", "a", "Escape")
    assert texts.download() == {}
    texts.press("c")
    texts.keyboard.type("Top up")
    options = texts.locator("#choices li").all_text_contents()
    assert (len(options) > 5, all("top_up" in option for option in options), active()) == (
        True,
        True,
        options[0],
    )
    texts.press("ArrowUp", "ArrowDown", "ArrowDown")
    assert active() == options[1]
    texts.press("Enter")
    assert texts.download() == {row: options[1]}


def test_the_last_row_leads_to_a_summary_with_the_download(tab):
    rows = tab.rows
    tab.press(*"aasr", "ArrowRight", *"k" * 7)
    assert tab.inner_text("#heading") == "End of the list: 1 row still to decide"
    tab.press("k", "r")
    tab.get_by_role("button", name="Go to the first of them").click()
    assert tab.row == rows[4]
    tab.press("k")
    assert tab.inner_text("#heading").startswith("Finished")
    assert tab.locator("#closing dd").all_inner_texts() == ["8", "2", "1", "1"]
    assert tab.download(button="#finish").keys() == {*rows}


def test_the_random_rows_are_offered_and_give_the_interval(texts, banking):
    table = banking[1]
    texts.evaluate("show(null)")
    texts.get_by_role("button", name="Drawn at random").click()
    assert "the interval rests on such rows" in texts.inner_text("#verdict")
    texts.evaluate("show(page.queues.random[0])")
    texts.press(*"k" * 20)
    texts.download()
    verified = rg.read_review(texts.folder / "review.csv", [*table["text"]], table["category"])
    classes = np.unique(table["category"])
    guesses = rg.Predictions(np.random.default_rng(0).dirichlet(np.ones(len(classes)), len(table)), classes)
    assert len(rg.audit(guesses, np.eye(len(table), 2), table["category"], verified=verified).sample) == 20


@pytest.mark.parametrize(("table", "width"), [("credit", 390), ("credit", 1100), ("banking", 390)])
def test_a_narrow_window_never_scrolls_sideways(visit, credit, banking, table, width):
    tab = visit(credit() if table == "credit" else banking[0], width=width)
    too_wide = """[document.documentElement, ...document.querySelectorAll("#evidence, .scroll, .card")]
        .filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.id || part.className)"""
    tab.evaluate("document.querySelectorAll('details').forEach((set) => (set.open = true))")
    tab.evaluate("document.querySelector('#compare input').checked = true")
    for key in ["k"] * 13 + ["c"]:
        tab.press(key)
        assert tab.evaluate(too_wide) == []


def test_a_set_of_duplicates_opens_side_by_side(texts, banking):
    table, first = banking[1], texts.locator("#duplicates details").first
    first.locator("summary").click()
    first.locator("td").first.wait_for()
    assert first.locator("td").all_inner_texts() == [table["text"][0]] * 2
    assert first.locator("th .label").all_inner_texts() == ["card_arrival", "pending_top_up"]
    first.get_by_role("link", name=f"row {len(table) - 1}").click()
    assert texts.locator("#cells td.copy").all_inner_texts() == [table["text"][0]]
    texts.press("r")
    assert texts.download() == {len(table) - 1: "remove"}
    first.get_by_role("link", name="row 0").click()
    assert "this is the last" in texts.inner_text("#verdict")


def test_long_texts_of_many_copies_fit_beside_both_classes(visit, tmp_path):
    X, codes = np.random.default_rng(0).random((60, 4)), np.arange(60) % 3
    X[:5] = X[0]
    own = rg.Predictions(0.7 * np.eye(3)[np.r_[1, codes[1:]]] + 0.1, [0, 1, 2])
    shown = pd.DataFrame(X).assign(remark=LONG[:90])
    rg.write_report(rg.audit(own, X, codes), shown, tmp_path / "audit.html", count=5)
    tab = visit(tmp_path / "audit.html", width=1280)
    tab.show(0)
    assert tab.locator("#cells tbody tr:first-child .copy").count() == 4
    assert tab.evaluate("evidence.scrollWidth - evidence.clientWidth") == 0
    assert ("copies" in tab.inner_text("#verdict"), "repeat" in tab.inner_text("#verdict")) == (True, False)


def test_every_control_has_a_name_and_the_list_follows_the_arrows(tab):
    nodes = tab.context.new_cdp_session(tab.page).send("Accessibility.getFullAXTree")["nodes"]
    roles = {"button", "combobox", "listbox", "option", "searchbox", "checkbox", "progressbar", "link"}
    names = [node["name"]["value"] for node in nodes if node.get("role", {}).get("value") in roles]
    assert len(names) > 30
    assert all(names)
    tab.focus("#queue")
    tab.press("ArrowDown", "ArrowDown", "ArrowUp")
    assert tab.get_attribute("#queue", "aria-activedescendant") == f"row-{tab.rows[1]}"
