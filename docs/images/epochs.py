"""Draws the pictures of the tutorial on epochs, by its own code. Run it as `python -m docs.images.epochs`."""

from contextlib import chdir
from pathlib import Path

from tests.test_docs import script_of

with chdir(folder := Path(__file__).parent):
    exec(script_of((folder.parent / "tutorials/epochs.md").read_text("utf-8")))
