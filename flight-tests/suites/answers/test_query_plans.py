"""Plans chosen from samples and bounds found on the way change how much is read, and never the rows."""

import re

import lance
import numpy as np
import pyarrow as pa
import pytest

from tools.differential.world import new_oracle

ROWS = 1_000_000
RANDOM = np.random.default_rng(1)
TABLES = {
    "sales": pa.table(
        {
            "id": np.arange(ROWS),
            "shop": RANDOM.integers(0, 1000, ROWS),
            "price": RANDOM.permutation(ROWS),
            "size": RANDOM.integers(0, 9, ROWS),
        }
    ),
    "shops": pa.table({"shop": np.arange(1000), "city": np.arange(1000) % 50}),
    "cities": pa.table({"city": np.arange(50), "name": [f"c{n}" for n in range(50)]}),
}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("plans")
    for name, data in TABLES.items():
        lance.write_dataset(data, warehouse / f"{name}.lance", max_rows_per_file=50_000)
    lance.dataset(warehouse / "sales.lance").create_scalar_index("price", "BTREE")
    return warehouse


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


def native(sql):
    with new_oracle() as oracle:
        for name, data in TABLES.items():
            oracle.from_arrow(data).create(name)
        return oracle.execute(sql).fetchall()


def counted(server, sql, metric):
    """What the scan of `sales` counts while the query runs, to three digits or so."""
    report = "\n".join(server.sql.query(f"EXPLAIN ANALYZE {sql}")["plan"].to_pylist())
    [(number, unit)] = re.findall(rf"table=\S*sales,.*\b{metric}=([\d.]+) ?([KM]?)", report)
    return float(number) * {"": 1, "K": 10**3, "M": 10**6}[unit]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM sales JOIN shops USING (shop) JOIN cities USING (city) WHERE name = 'c7'",
        "SELECT count(*) FROM sales JOIN shops USING (shop) WHERE city IN (SELECT 7 FROM cities)",
    ],
)
def test_the_largest_table_gives_only_the_rows_that_join(server, sql):
    [(joined,)] = native(sql)
    assert server.sql.value(sql) == joined
    assert counted(server, sql, "output_rows") == pytest.approx(joined, rel=0.01)


@pytest.mark.parametrize("columns", ["id, price", "*, _rowid"])
def test_a_top_n_bound_reaches_the_index(serve, warehouse, columns):
    # Cached blocks would be skipped by their own minimum, before the index is asked.
    server = serve(warehouse, config={"cache": {"decoded_bytes": 0}})
    sql = f"SELECT {columns} FROM sales ORDER BY price LIMIT 3"
    assert [row[0] for row in server.sql.rows(sql)] == list(np.argsort(TABLES["sales"]["price"])[:3])
    assert counted(server, sql, "rows_skipped_by_bound") > 0


def test_one_extreme_does_not_hide_the_rows_of_another(server):
    sql = "SELECT min(id), max(price + 0), max(CAST(id AS VARCHAR)) FROM sales WHERE size >= 0"
    assert server.sql.rows(sql) == native(sql)
