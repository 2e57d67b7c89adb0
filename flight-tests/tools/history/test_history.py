"""A minute of the history checker, and proof that each of its rules can fail."""

import copy
from dataclasses import replace

import pytest

from harness.minio import Bucket, Minio
from harness.server import Servers
from tools.history import keys, recovery, table
from tools.history.client import Shared
from tools.history.plants import PLANTS, Plant
from tools.history.readers import PinReader
from tools.history.record import SUBSCRIBED, History, Outcome
from tools.history.replica import Replica
from tools.history.rules import RULE_NAMES, all_recovers, check
from tools.history.run import TABLE, run

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def history(minio: Minio, serve_module: Servers) -> History:
    return run(minio.bucket(), serve_module, faults=80, seed=1)


@pytest.fixture(scope="module")
def broken(history: History) -> dict[str, list[str]]:
    return check(history)


@pytest.mark.parametrize("rule", RULE_NAMES)
def test_the_rule_holds_under_faults(history: History, broken: dict[str, list[str]], rule: str) -> None:
    assert broken.get(rule, []) == [], history.summary()


def test_the_run_had_shared_commits_and_upkeep(history: History) -> None:
    assert history.shared_commits(), history.summary()
    assert history.upkeep_commits(), history.summary()


def test_the_run_had_something_to_check(history: History) -> None:
    assert {fault.split()[0] for fault in history.faults} >= {
        "kill",
        "pause",
        "restart",
        "lost-reply",
        "late",
    }
    done = {write.what.split()[0] for write in history.writes if write.outcome is Outcome.ACKNOWLEDGED}
    assert done >= {"INSERT", "ingest", "UPDATE", "MERGE", "executemany", "DELETE", "CREATE", "pylance"}
    assert any(write.outcome is not Outcome.ACKNOWLEDGED for write in history.writes)
    assert len({read.pin for read in history.reads}) < len(history.reads)
    assert len({(window.start, window.end) for window in history.windows}) < len(history.windows)
    for kind in SUBSCRIBED:
        assert len({each.connection for each in history.deliveries if each.kind == kind and each.changes}) > 1
    changes = [write.what for write in history.life_writes if write.outcome is Outcome.ACKNOWLEDGED]
    for kind in (
        "CREATE TABLE",
        "DROP TABLE",
        "UNDROP",
        "INSERT",
        "ADD COLUMN",
        "DROP COLUMN",
        "RENAME COLUMN",
    ):
        assert any(kind in what for what in changes)
    assert len({seen.life for seen in history.sightings} - {None}) > 3


def test_the_replicas_competed_for_keys(history: History) -> None:
    done = {write.what for write in history.key_writes if write.outcome is Outcome.ACKNOWLEDGED}
    assert done == set(keys.KINDS), history.summary()
    assert history.duplicates(), history.summary()
    assert any(read.keys for read in history.key_reads), history.summary()


@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.__name__)
def test_a_planted_bug_is_seen(history: History, broken: dict[str, list[str]], plant: Plant) -> None:
    planted = replace(history, **{name: copy.copy(value) for name, value in vars(history).items()})
    plant(planted)
    rule = PLANTS[plant]
    assert set(check(planted).get(rule, [])) - set(broken.get(rule, []))


def test_a_replica_that_never_recovers_is_seen(
    bucket: Bucket, serve: Servers, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(recovery, "PATIENCE_SECONDS", 0.2)
    history = History(first_version=table.create(bucket.uri(TABLE), bucket.storage()))
    replica = Replica("b", serve, bucket, client_max_retries="0")
    with replica.proxy:
        replica.proxy.on(path="t.lance").fail(503)
        shared = Shared([replica], history)
        recovery.recover(shared, [PinReader(shared, 1)])
    assert history.unrecovered[0].startswith("PinReader gets no answer from replica b")


def test_every_rule_has_a_planted_bug() -> None:
    assert {*PLANTS.values(), all_recovers.__name__} == set(RULE_NAMES)
