"""The manual's SQL runs on `lancegate demo`: each page from its top, on a demo of its own.

A block marked `sql` is an example. Syntax with brackets or blanks to fill in goes in a plain block.
"""

import re

import pytest

from harness.server import REPOSITORY, run

# It needs an embedding model. suites/search runs its statements.
PAGES = [page for page in sorted(REPOSITORY.glob("docs/*.md")) if page.name != "models.md"]
EXAMPLES = {
    page.name: re.findall(r"^```sql\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL) for page in PAGES
}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_a_page(serve, tmp_path, page):
    demo = serve(command="demo", args=["--dir", tmp_path / "demo"])
    script = "\n;".join(EXAMPLES[page]).replace("/tmp/demo", str(tmp_path / "demo"))
    result = run("sql", "--uri", demo.uri, home=tmp_path, stdin=script)
    assert result.returncode == 0, result.stderr
