"""The README's own commands lead from a folder of files to a search."""

import re
import shlex
import subprocess

import lance
import numpy as np
import pandas as pd
import pytest

from harness.server import REPOSITORY, binary, environment, run
from suites.cli.terminal import Terminal

SECTION = (REPOSITORY / "README.md").read_text().split("## From your files to a search")[1].split("\n## ")[0]
COMMANDS, STATEMENTS = (re.findall(rf"```{kind}\n(.*?)```", SECTION, re.DOTALL)[0] for kind in ("sh", "sql"))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_from_files_to_a_keyed_table_a_view_an_index_and_a_search(serve, tmp_path, kind):
    vectors = np.random.default_rng(0).normal(size=(60, 384))
    vectors[41] = vectors[0] + 0.01
    frame = pd.DataFrame({"id": range(1, 61), "year": [2019, 2026] * 30, "embedding": vectors.tolist()})
    frame["title"] = "Article " + frame["id"].astype(str)
    (tmp_path / "exports").mkdir()
    for part, rows in enumerate([frame[:30], frame[30:]]):
        getattr(rows, f"to_{kind}")(tmp_path / "exports" / f"part-{part}.{kind}", index=False)

    mkdir, start, load, open_shell = (shlex.split(line, comments=True) for line in COMMANDS.splitlines())
    assert (start[:2], start[-1], load[0], open_shell[0]) == (["lancegate", "serve"], "&", *["lancegate"] * 2)
    subprocess.run(mkdir, cwd=tmp_path, check=True)
    server = serve(tmp_path / start[2], args=start[3:-1])
    address = {"LANCEGATE_URI": server.uri}
    loaded = run(*load[1:], home=tmp_path, env=address)
    assert loaded.returncode == 0, loaded.stderr
    shell = Terminal([binary(), *open_shell[1:]], environment(tmp_path, address), 100)
    try:
        shell.expect("lancegate> ")
        for statement in re.findall(r"(?s)\S.*?;[^\n]*", STATEMENTS):
            shell.type(statement.replace("\n", " ") + "\r")
            shown = shell.expect(r"\n(?s:.*?)(done|\d rows?|ERR_.*\n)") + shell.expect("lancegate> ")
            assert "ERR_" not in shown
    finally:
        shell.close()

    assert re.findall(r"Article \d+", shown)[0] == "Article 42"
    table = lance.dataset(tmp_path / start[2] / "articles.lance")
    assert any(index.index_type.startswith("IVF") for index in table.describe_indices())
    assert server.sql.value("SELECT count(*) FROM recent") == 30
    assert server.sql.fails("INSERT INTO articles (id) VALUES (1)").name == "ERR_DUPLICATE_KEY"
