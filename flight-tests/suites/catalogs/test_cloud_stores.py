"""Warehouses on each kind of object store, read through a stand-in that speaks its protocol."""

import pytest

from harness.folder_store import FolderStore
from harness.sample import FIXTURES


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_a_read_only_warehouse(serve, scheme):
    with FolderStore(FIXTURES) as store:
        sql = serve(config={"catalogs": {"cloud": store.catalog(scheme, "warehouse")}}).sql
        assert sql.column("SHOW DATABASES") == ["default", "formats", "sales", "sales.eu"]
        assert sql.value("SELECT sum(amount) FROM people JOIN sales.orders ON id = person_id") == 425
        assert sql.value("SELECT sum(id) FROM multi_frag FOR VERSION AS OF 4") == 420
        assert sql.value("SELECT max(row_id) FROM time_travel@tag(v1)") == 3
        assert sql.value("SELECT max(row_id) FROM time_travel FOR TIME AS OF '2026-09-19 13:06:10'") == 6
        assert store.requests("PUT|POST|DELETE") == []
