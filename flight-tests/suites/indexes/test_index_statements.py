"""What index statements accept and refuse when nothing goes wrong."""

import pyarrow as pa
import pytest

from harness.corpus import docs
from harness.lake import Lake, Table
from suites.indexes.rig import INVALID, NOT_SUPPORTED, create, jobs, kind, replacing, segments, unless_present


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    table = module_lake.table(docs(20))
    table.open().create_scalar_index("kind", "BITMAP", name="Taken")
    return table


def test_the_life_of_an_index(lake: Lake) -> None:
    table = lake.table(docs(20))
    lake.sql.execute(unless_present(create(table, "Mine")))
    first = segments(table)
    assert "lanceScalarIndex=Mine" in lake.sql.explain(f"SELECT * FROM {table} WHERE id = 3")
    lake.sql.execute(unless_present(create(table, "MINE")))
    assert (segments(table), table.version) == (first, 2)
    lake.sql.execute(replacing(create(table, "mine", using="BITMAP")))
    [index] = table.open().describe_indices()
    assert (index.index_type, table.version) == ("Bitmap", 3)
    lake.sql.execute(f"DROP INDEX mInE ON {table}")
    lake.sql.execute(f"DROP INDEX IF EXISTS mine ON {table}")
    assert (segments(table), table.version) == ({}, 4)
    mine = [job for job in jobs(lake.sql) if job["TableName"] == table.name]
    assert [(job["Operation"], job["State"]) for job in mine] == [
        (operation, "COMMITTED") for operation in ("CREATE", "REPLACE", "DROP")
    ]
    assert lake.sql.dicts(f"SHOW LANCE INDEX JOB {mine[0]['JobId']}") == mine[:1]


@pytest.mark.parametrize(
    ("statement", "word"),
    [
        ("CREATE INDEX taken ON {t} (id) USING BTREE", "REPLACE"),
        ("CREATE OR REPLACE INDEX IF NOT EXISTS i ON {t} (id) USING BTREE", "IF NOT EXISTS"),
        ("DROP INDEX nothing ON {t}", "nothing"),
        ("CREATE INDEX i ON {t} (idd) USING BTREE", "idd"),
        ("CREATE INDEX i ON {t} (id, kind) USING BTREE", "one column"),
        ("CREATE INDEX i ON {t} (id) USING HASH", "BTREE"),
        ("CREATE INDEX i ON {t} (vec) USING BTREE", "vec"),
        ("CREATE INDEX i ON {t} (id) USING INVERTED", "id"),
        ("CREATE INDEX i ON {t} (id) USING NGRAM", "id"),
        ("CREATE INDEX i ON {t} (body) USING LABEL_LIST", "body"),
        ("CREATE INDEX i ON {t} (body) USING ANN", "body"),
        ('CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ("index_type"="IVF_PQ")', "256"),
        ('CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ("index_type"="IVF")', "IVF_FLAT"),
        ('CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ({flat}, "metric"="hamming")', "hamming"),
        ('CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ({flat}, "num_partitions"="0")', "num_partitions"),
        (
            'CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ({flat}, "num_partitions"="99")',
            "num_partitions",
        ),
        ('CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ({flat}, "num_partition"="1")', "num_partitions"),
        (
            'CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ({flat}, "num_sub_vectors"="2")',
            "num_sub_vectors",
        ),
        ('CREATE INDEX i ON {t} (vec) USING ANN PROPERTIES ("num_sub_vectors"="5")', "num_sub_vectors"),
        ('CREATE INDEX i ON {t} (id) USING BTREE PROPERTIES ("metric"="l2")', "metric"),
        ('CREATE INDEX i ON {t} (body) USING INVERTED PROPERTIES ("base_tokenizer"="nope")', "nope"),
        ("CREATE INDEX __lance_frag_reuse ON {t} (id) USING BTREE", "__"),
    ],
)
def test_a_bad_statement_makes_no_job(lake: Lake, table: Table, statement: str, word: str) -> None:
    refused = lake.sql.fails(statement.format(t=table, flat='"index_type"="IVF_FLAT"'))
    assert (kind(refused), word in refused.message) == (INVALID, True), refused.message
    assert table.version == 2
    assert table.name not in [job["TableName"] for job in jobs(lake.sql)]


def test_unsupported_forms(lake: Lake, table: Table) -> None:
    managed = lake.table(docs(5), "managed")
    for statement in (
        create(managed),
        f"DROP INDEX i ON {managed}",
        f"BUILD INDEX taken ON {table}",
        f"ALTER TABLE {table} ADD INDEX i (id) USING BTREE",
        f"ALTER TABLE {table} DROP INDEX taken",
    ):
        assert kind(lake.sql.fails(statement)) == NOT_SUPPORTED, statement


def test_a_missing_table(lake: Lake) -> None:
    assert lake.sql.fails(create(lake.name())).name == "ERR_TABLE_NOT_FOUND"


def test_mutations_can_be_turned_off(lake: Lake, table: Table) -> None:
    sql = lake.serve({"index": {"mutations": False}}).sql
    for statement in (create(table), f"DROP INDEX taken ON {table}"):
        assert kind(sql.fails(statement)) == (
            "FAILED_PRECONDITION",
            5102,
            "ERR_LANCE_INDEX_MUTATION_DISABLED",
        )
    assert [row["Key_name"] for row in sql.dicts(f"SHOW INDEX FROM {table}")] == ["Taken"]


def test_preparing_builds_nothing(lake: Lake, table: Table) -> None:
    with lake.sql.connection.cursor() as cursor:
        cursor.adbc_prepare(create(table))
        cursor.adbc_execute_schema(create(table))
    assert table.version == 2


def test_an_empty_table_can_be_indexed_and_then_filled(lake: Lake) -> None:
    table = lake.table(docs(1)[:0])
    lake.sql.execute(create(table, "words", "body", "INVERTED"))
    table.write(docs(20))
    assert lake.sql.value(f"SELECT count(*) FROM full_text_search(table => '{table}', query => 'oak')") == 10


def test_the_new_words_are_still_identifiers(lake: Lake) -> None:
    table = lake.table(pa.table({"resolve": [1], "force_release": [2], "job": [3]}))
    assert lake.sql.rows(f"SELECT resolve, force_release AS jobs, lance.job FROM {table} lance") == [
        (1, 2, 3)
    ]
    lake.sql.execute(create(table, "resolve", "force_release"))
    assert list(segments(table)) == ["resolve"]


@pytest.mark.parametrize(
    "tail", ["", "1", "1 AS FORCE_RELEASE", "1 AS RELEASE COMMENT 'x'", "one AS FORCE_RELEASE COMMENT 'x'"]
)
def test_resolve_has_one_form(lake: Lake, tail: str) -> None:
    assert lake.sql.fails(f"RESOLVE LANCE INDEX JOB {tail}").status == "INVALID_ARGUMENT"
