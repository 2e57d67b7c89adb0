"""Today's binary opens a stored claim of a table's URI, and the tombstone of a drop that was cut short."""

import shutil

from harness.format_samples import CLAIMS, SAMPLES, TOMBSTONE, WINDOW, serve_samples
from harness.minio import Bucket


def test_a_claim_keeps_a_catalog_on_its_seals(serve, minio, tmp_path):
    state = shutil.copytree(SAMPLES / "state", tmp_path / "state")
    shutil.copytree(CLAIMS, state / "stores")
    server = serve_samples(serve, minio, state)
    assert sorted(server.sql.column(f"SELECT row_id FROM {WINDOW}")) == [4, 5, 6]
    assert len(list(state.glob("stores/*/*"))) == len(list(state.glob("ledger/*/*"))) == 1


def test_a_tombstone_hides_its_table_until_a_drop_removes_it(serve, minio, tmp_path):
    sql = serve_samples(serve, minio, tmp_path / "state").sql
    Bucket(minio, "format-1").upload(TOMBSTONE, "people.lance/_versions")
    assert sql.fails("SELECT * FROM people").name == "ERR_TABLE_NOT_FOUND"
    assert "still being dropped" in sql.fails("CREATE TABLE people (id INT)").message
    sql.execute("DROP TABLE people")
    sql.execute("CREATE TABLE people AS SELECT 7 AS id")
    assert sql.rows("SELECT * FROM people") == [(7,)]
