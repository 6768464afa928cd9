import re
import runpy
from pathlib import Path

import pytest

import fastlr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "examples.py"
    script.write_text("\n".join(EXAMPLE.findall(page.read_text())))
    assert runpy.run_path(str(script), run_name="__main__")


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert set(fastlr.__all__) <= set(listed)
