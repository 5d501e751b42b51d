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


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens a page in a tab of one offline browser. No page may fail, ask for a file or show a message."""
    # A context of its own, since storage that one page clears may still reach the next.
    context, trouble = chromium.new_context(offline=True), []
    context.set_default_timeout(20_000)
    context.on("weberror", lambda error: trouble.append(error.error))
    context.on("dialog", lambda box: box.accept() if box.type == "beforeunload" else trouble.append(box))
    context.on("request", lambda request: request.url.endswith(".html") or trouble.append(request.url))

    def visit(path, before="", width=1400):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 844})
        if before:
            page.add_init_script(before)
        page.goto(path.as_uri())
        return Tab(page, tmp_path)

    yield visit
    context.close()
    assert trouble == []
