import csv

import pytest


class Tab:
    """A page in the browser, with what the tests do to it."""

    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def __getattr__(self, name):
        return getattr(self.page, name)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def show(self, row):
        self.page.click(f"#row-{row}")

    @property
    def rows(self):
        return [*map(int, self.page.locator("#queue .number").all_text_contents())]

    @property
    def row(self):
        return int(self.page.inner_text("#queue [aria-selected=true] .number"))

    def download(self, name="review.csv", button="#download"):
        """Each row's decision or action."""
        if self.page.is_disabled(button):
            return {}
        with self.page.expect_download() as started:
            self.page.click(button)
        started.value.save_as(path := self.folder / name)
        with path.open(encoding="utf-8-sig", newline="") as file:
            return {int(line["row"]): line["action"] or line["decision"] for line in csv.DictReader(file)}


@pytest.fixture(scope="package")
def spare(chromium):
    """A clean tab for the next test, if there is one, since a new one costs more than most tests do."""
    yield (pages := [])
    for page in pages:
        page.context.close()


@pytest.fixture
def visit(chromium, spare, tmp_path):
    """Opens a page in a tab of one offline browser. No page may fail, ask for a file or show a message."""
    context, trouble, scripts = spare[0].context if spare else chromium.new_context(offline=True), [], []
    context.set_default_timeout(20_000)
    listeners = {
        "weberror": lambda error: trouble.append(error.error),
        "dialog": lambda dialog: dialog.accept() if dialog.type == "beforeunload" else trouble.append(dialog),
        "request": lambda request: request.url.endswith(".html") or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        context.on(event, listener)

    def visit(path, before="", width=1400):
        page = spare.pop() if spare else context.new_page()
        page.set_viewport_size({"width": width, "height": 844})
        if before:
            scripts.append(page.add_init_script(before))
        page.goto(path.as_uri())
        return Tab(page, tmp_path)

    yield visit
    spare.clear()
    if len(context.pages) == 1 and not scripts:
        (blank := tmp_path / "blank.html").write_text("<script>localStorage.clear()</script>")
        context.pages[0].goto(blank.as_uri())
        for event, listener in listeners.items():
            context.remove_listener(event, listener)
        spare.extend(context.pages)
    else:
        context.close()
    assert trouble == []
