"""Generated statements give under a policy what they give on a copy of the allowed rows and columns."""

from random import Random

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from harness.client import Failure
from harness.credentials import token
from suites.policies import tenants
from tools.differential.answers import Refusal, agrees, rows_of
from tools.differential.everyday.statements import EverydayStatements
from tools.differential.everyday.tables import everyday_tables
from tools.differential.names.writes import Write
from tools.differential.syntax import spell
from tools.differential.wide.oracles import rounded

STATEMENTS = 70
ALL = "lance.shared*.*"
HIDDEN = ["secret", "owner"]
ROLES = {
    "own": {"read": [ALL], "write": [ALL], "rows": {ALL: "owner = claim('tenant')"}, "hide": {ALL: HIDDEN}},
    "glimpse": {"read": [ALL], "rows": {ALL: "owner = 'b'"}, "hide": {ALL: [*HIDDEN, "s"]}},
}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


def shared_tables(random):
    """Three draws of the generator's tables, shuffled together. Only `c` repeats the ids of the others."""
    draws = {owner: everyday_tables(random) for owner in "abc"}
    for name, first in draws["a"].items():
        parts = []
        for owner, draw in draws.items():
            rows = draw[name].rows.cast(first.rows.schema)
            rows = rows.set_column(0, "id", pc.add(rows["id"], 100 * (owner == "b")))
            rows = rows.add_column(1, "secret", pa.array(["x"] * len(rows), pa.string()))
            parts.append(rows.add_column(0, "owner", pa.array([owner] * len(rows), pa.string())))
        rows = pa.concat_tables(parts)
        order = pa.array(random.sample(range(len(rows)), len(rows)), pa.int64())
        yield name.removeprefix("default."), rows.take(order)


def allowed(rows, roles):
    is_own = pc.equal(rows["owner"], "a")
    rows = rows.set_column(rows.column_names.index("s"), "s", pc.if_else(is_own, rows["s"], None))
    owners = pa.array(["a", "b"] if "glimpse" in roles else ["a"])
    return rows.filter(pc.is_in(rows["owner"], owners)).drop_columns(HIDDEN)


def ask(client, text):
    try:
        return rounded(rows_of(client.query(text)))
    except pa.ArrowException as error:
        return Refusal(tenants.told(Failure.of(error)))


@pytest.mark.parametrize(("seed", "roles"), [(1, ["own"]), (2, ["own"]), (3, ["own", "glimpse"])], ids=str)
def test_generated_statements(server, warehouse, seed, roles):
    random = Random(seed)
    shared, copy = warehouse / f"shared{seed}", warehouse / f"copy{seed}"
    for name, rows in shared_tables(random):
        lance.write_dataset(rows, shared / f"{name}.lance", max_rows_per_file=7, enable_stable_row_ids=True)
        lance.write_dataset(allowed(rows, roles), copy / f"{name}.lance", enable_stable_row_ids=True)
    restricted = server.connect_flight(token=token(*roles, tenant="a"), headers={"schema": shared.name})
    free = server.connect_flight(token=token("admin"), headers={"schema": copy.name})

    def stored(folder, condition=None):
        return lance.dataset(folder / "t.lance").to_table(filter=condition).sort_by("id")

    foreign, statements, answered = stored(shared, "owner <> 'a'"), EverydayStatements(random), 0
    for _ in range(STATEMENTS):
        # A sample is refused under a policy, and so may be a write by roles that hide different columns.
        while "SAMPLE" in (text := spell((statement := statements.any()).tree)) or (
            isinstance(statement, Write) and len(roles) > 1
        ):
            pass
        got, wanted = ask(restricted, text), ask(free, text)
        if isinstance(wanted, Refusal):
            assert isinstance(got, Refusal) and got.kind == wanted.kind, text
            continue
        assert not isinstance(got, Refusal), text
        assert agrees(got, wanted, ordered=statement.ordered, any_rows=None), (text, got, wanted)
        answered += bool(wanted)
        if isinstance(statement, Write):
            assert allowed(stored(shared), roles).to_pylist() == stored(copy).to_pylist(), text
    assert stored(shared, "owner <> 'a'") == foreign
    assert answered > STATEMENTS / 2
