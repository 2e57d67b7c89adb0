"""What the checker has found, each as its smallest case."""

from pathlib import Path

import lance

from harness.lake import pairs
from harness.server import Servers


def test_an_index_does_not_hide_rows_that_a_merge_inserts_beside_an_update(
    serve: Servers, tmp_path: Path
) -> None:
    table = lance.write_dataset(pairs(range(3)), tmp_path / "t.lance", enable_stable_row_ids=True)
    table.create_scalar_index("id", "BTREE")
    sql = serve(tmp_path).sql
    sql.execute(
        "MERGE INTO t USING (VALUES (1, 11), (7, 70)) AS s (id, v) ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, s.v)"
    )
    assert lance.dataset(table.uri).to_table(filter="id = 7")["v"].to_pylist() == [70]
    assert sql.column("SELECT v FROM t WHERE id = 7") == [70]
