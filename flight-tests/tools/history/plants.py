"""Bugs to plant in a sound history, each as a faulty server would have left it, and the rule it breaks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tools.history import life_rules, lives, rules
from tools.history.record import (
    DUPLICATE_KEY,
    Change,
    Delivery,
    Fact,
    History,
    Job,
    Outcome,
    Read,
    Row,
    Sighting,
    Version,
    Window,
    Write,
    cell,
)
from tools.history.rules import Evidence

Plant = Callable[[History], None]
PLANTS: dict[Plant, str] = {}


def breaks(rule: Callable[[Any], object]) -> Callable[[Plant], Plant]:
    def register(plant: Plant) -> Plant:
        PLANTS[plant] = rule.__name__
        return plant

    return register


@breaks(rules.acknowledged_once)
def an_acknowledged_insert_is_lost(history: History) -> None:
    _erase(history, _ids(_insert(history)))


@breaks(rules.acknowledged_once)
def a_retry_inserts_twice(history: History) -> None:
    again = [Row(id, "") for id in _ids(_insert(history))]
    _commit(history.versions, lambda rows: rows + again)


@breaks(rules.acknowledged_once)
def a_shared_commit_leaves_one_write_out(history: History) -> None:
    shared = (write for writes in history.shared_commits().values() for write in writes)
    _erase(history, _ids(next(write for write in shared if write.outcome is Outcome.ACKNOWLEDGED)))


@breaks(rules.acknowledged_once)
def an_executemany_commits_in_two_parts(history: History) -> None:
    write = next(w for w in history.writes if w.what == "executemany" and w.outcome is Outcome.ACKNOWLEDGED)
    [number] = Evidence(history).landings[write.number]
    version, last = history.versions[number], max(_ids(write))
    history.versions[number] = replace(version, rows=tuple(row for row in version.rows if row.id != last))


@breaks(rules.failed_never)
def a_lost_reply_is_called_a_failure(history: History) -> None:
    _relabel(history, Outcome.FAILED)


@breaks(rules.unknown_whole_or_absent)
def half_of_an_unknown_write_lands(history: History) -> None:
    _erase(history, _ids(_relabel(history, Outcome.UNKNOWN))[:1])


@breaks(rules.nothing_unasked)
def an_update_overwrites_another(history: History) -> None:
    _commit(history.versions, _without_last_marks)


@breaks(rules.upkeep_changes_nothing)
def a_compaction_loses_a_row(history: History) -> None:
    number = history.upkeep_commits()[-1]
    history.versions[number] = replace(history.versions[number], rows=history.versions[number].rows[1:])


@breaks(rules.upkeep_changes_nothing)
def a_window_reports_a_moved_row(history: History) -> None:
    number, window = history.upkeep_commits()[0], _busy_windows(history)[-1]
    moved = (Change(number, sign, history.versions[number].rows[0], window.end - 1) for sign in (-1, 1))
    _rewrite(history, replace(window, changes=(*moved, *window.changes)))


@breaks(rules.pins_hold)
def a_ticket_moves_to_the_latest_version(history: History) -> None:
    read = next(read for read in history.reads if read.version is None)
    history.reads.append(replace(read, rows=history.versions[max(history.versions)].rows))


@breaks(rules.pins_hold)
def a_scan_ends_early(history: History) -> None:
    history.reads = [replace(read, rows=read.rows[1:]) for read in history.reads]


@breaks(rules.reads_are_fresh)
def a_replica_serves_a_cached_head(history: History) -> None:
    history.reads.append(Read("stale", None, _insert(history).ended + 1, history.versions[1].rows))


@breaks(rules.windows_hold)
def a_late_commit_joins_a_closed_window(history: History) -> None:
    one, two = _busy_windows(history)[:2]
    history.windows.append(replace(one, changes=one.changes + two.changes[:1]))


@breaks(rules.windows_join)
def a_commit_falls_between_two_windows(history: History) -> None:
    _rewrite(history, replace(_busy_windows(history)[1], changes=()))


@breaks(rules.windows_join)
def a_commit_is_in_two_windows(history: History) -> None:
    one, two = _busy_windows(history)[:2]
    _rewrite(history, replace(two, changes=one.changes + two.changes))


@breaks(rules.windows_join)
def a_shared_commit_is_reported_for_each_of_its_writes(history: History) -> None:
    shared = history.shared_commits()
    for window in _busy_windows(history):
        again = tuple(change for change in window.changes if change.version in shared)
        _rewrite(history, replace(window, changes=window.changes + again))


@breaks(rules.windows_keep_time)
def a_write_joins_a_commit_that_already_has_its_time(history: History) -> None:
    number, (write, *_) = next(iter(history.shared_commits().items()))
    time = next(c.time for window in history.windows for c in window.changes if c.version == number)
    history.writes.remove(write)
    history.writes.insert(0, replace(write, began=time + 1))


@breaks(rules.windows_keep_time)
def the_last_window_closes_before_an_acknowledged_commit(history: History) -> None:
    for window in _busy_windows(history)[1:]:
        _rewrite(history, replace(window, changes=()))


@breaks(rules.subscriptions_replay)
def a_resumed_subscription_skips_a_commit(history: History) -> None:
    history.deliveries.remove(_busy_deliveries(history, "MIN_DELTA")[1])


@breaks(rules.subscriptions_replay)
def a_resumed_subscription_repeats_a_commit(history: History) -> None:
    history.deliveries.append(_busy_deliveries(history, "DETAIL")[-1])


@breaks(rules.subscriptions_replay)
def a_watcher_misses_the_last_commit(history: History) -> None:
    history.deliveries.remove(_busy_deliveries(history, "DETAIL")[-1])


@breaks(rules.searches_are_exact)
def an_index_misses_a_row(history: History) -> None:
    search = next(search for search in history.searches if search.ids)
    history.searches.append(replace(search, ids=search.ids[1:]))


@breaks(rules.jobs_tell_the_truth)
def an_abandoned_job_commits(history: History) -> None:
    history.jobs = [Job(job.index, job.operation, "NOT_COMMITTED") for job in history.jobs]


@breaks(rules.keys_are_unique)
def both_replicas_insert_one_key(history: History) -> None:
    loser = history.duplicates()[0]
    history.key_writes[history.key_writes.index(loser)] = replace(
        loser, outcome=Outcome.ACKNOWLEDGED, error=""
    )
    _commit(history.key_versions, lambda rows: rows + [Row(id, f" {loser.number}") for id in _ids(loser)])


@breaks(rules.keys_are_unique)
def an_index_finds_a_row_before_and_after_its_upsert(history: History) -> None:
    read = history.key_reads[-1]
    history.key_reads.append(read._replace(keys=(*read.keys, 1, 1)))


@breaks(rules.keyed_writes_tell_the_truth)
def an_upsert_overwrites_another(history: History) -> None:
    _commit(history.key_versions, _without_last_marks)


@breaks(rules.keyed_writes_tell_the_truth)
def a_retried_insert_meets_its_own_key(history: History) -> None:
    write = next(write for write in history.key_writes if write.outcome is Outcome.ACKNOWLEDGED)
    refused = replace(write, outcome=Outcome.FAILED, error=DUPLICATE_KEY)
    history.key_writes[history.key_writes.index(write)] = refused


@breaks(rules.keyed_writes_tell_the_truth)
def a_free_key_is_called_taken(history: History) -> None:
    history.key_writes.append(replace(history.duplicates()[0], adds=frozenset([Fact("mark", -1)])))


@breaks(rules.errors_are_honest)
def a_reset_is_called_a_missing_table(history: History) -> None:
    history.errors.append(("ERR_TABLE_NOT_FOUND", "ERR_TABLE_NOT_FOUND: t"))


@breaks(life_rules.tables_last_until_dropped)
def a_finishing_drop_deletes_the_next_table(history: History) -> None:
    time = _after_a_new_life(history)
    _change(history, "DROP TABLE u", time, time + 30)
    _change(history, "CREATE TABLE u", time + 10, time + 20)
    history.sightings.append(Sighting(time + 40, time + 50))


@breaks(life_rules.tables_last_until_dropped)
def a_drop_that_took_effect_is_called_a_failure(history: History) -> None:
    time = _after_a_new_life(history)
    _change(history, "DROP TABLE u", time, time + 10, outcome=Outcome.FAILED)
    history.sightings.append(Sighting(time + 20, time + 30))


@breaks(life_rules.dropped_tables_stay_gone)
def a_late_commit_brings_a_dropped_table_back(history: History) -> None:
    time = _afterwards(history)
    _change(history, "DROP TABLE u", time, time + 10)
    _see_again(history)


@breaks(life_rules.dropped_tables_stay_gone)
def an_insert_into_a_dropped_table_is_acknowledged(history: History) -> None:
    time = _afterwards(history)
    _change(history, "DROP TABLE u", time, time + 10)
    _change(history, "INSERT", time + 20, time + 30, lives.row_facts(1, history.sightings[-1].columns))


@breaks(life_rules.tables_last_until_dropped)
def an_acknowledged_undrop_brings_nothing_back(history: History) -> None:
    time = _after_a_new_life(history)
    _drop_and_undrop(history, history.life_writes[-1].number)
    history.sightings.append(Sighting(time + 100, time + 110))


@breaks(life_rules.dropped_tables_stay_gone)
def an_undrop_that_took_effect_is_called_a_failure(history: History) -> None:
    _drop_and_undrop(history, history.sightings[-1].life, Outcome.FAILED)
    _see_again(history)


@breaks(life_rules.dropped_tables_stay_gone)
def a_kept_table_is_read_before_its_undrop(history: History) -> None:
    time, last = _afterwards(history), history.sightings[-1]
    _drop_and_undrop(history, last.life)
    history.sightings.append(replace(last, began=time + 20, ended=time + 30))


@breaks(life_rules.lives_hold_their_writes)
def an_undrop_brings_back_an_older_version(history: History) -> None:
    time, last = _afterwards(history), history.sightings[-1]
    _change(history, "INSERT", time, time + 10, lives.row_facts(1, last.columns))
    _drop_and_undrop(history, last.life)
    _see_again(history)


@breaks(life_rules.no_table_is_broken)
def a_drop_deletes_the_files_of_an_acknowledged_insert(history: History) -> None:
    time = _afterwards(history)
    _change(history, "DROP TABLE u", time, time + 30)
    _change(history, "INSERT", time + 10, time + 20, lives.row_facts(1, history.sightings[-1].columns))
    history.sightings.append(Sighting(time + 40, time + 50, damage="a data file is missing"))


@breaks(life_rules.lives_hold_their_writes)
def an_alter_undoes_an_acknowledged_insert(history: History) -> None:
    time = _afterwards(history)
    _change(history, "INSERT", time, time + 10, lives.row_facts(1, history.sightings[-1].columns))
    _see_again(history)


@breaks(life_rules.lives_hold_their_writes)
def a_retried_create_writes_its_row_twice(history: History) -> None:
    _see_again(history, rows=2 * history.sightings[-1].rows)


@breaks(life_rules.values_keep_their_columns)
def a_new_column_shows_the_values_of_a_dropped_one(history: History) -> None:
    time, last = _afterwards(history), history.sightings[-1]
    _change(history, "ADD COLUMN", time, time + 10, lives.column_facts("c2"))
    rows = tuple((*row, cell(row[0] or 0, "c1")) for row in last.rows)
    _see_again(history, columns=(*last.columns, "c2"), rows=rows)


@breaks(life_rules.values_keep_their_columns)
def a_rename_loses_the_values(history: History) -> None:
    _see_again(history, rows=tuple((*row[:-1], None) for row in history.sightings[-1].rows))


def _afterwards(history: History) -> int:
    """A time at which all is over, and `u` is as it was last seen."""
    last = max(*(write.ended for write in history.life_writes), *(seen.ended for seen in history.sightings))
    return last + 2 * life_rules.LATEST_LANDING_MS


def _after_a_new_life(history: History) -> int:
    """The last life may have met a drop of unknown outcome, which would explain its loss."""
    time = _afterwards(history)
    _change(history, "DROP TABLE u", time, time + 10)
    _change(history, "CREATE TABLE u", time + 20, time + 30)
    return _afterwards(history)


def _drop_and_undrop(history: History, life: int | None, outcome: Outcome = Outcome.ACKNOWLEDGED) -> None:
    time = _afterwards(history)
    _change(history, "DROP TABLE u", time, time + 10)
    _change(history, "UNDROP TABLE u", time + 40, time + 50, [Fact("life", life or 0)], outcome)


def _change(
    history: History,
    what: str,
    began: int,
    ended: int,
    adds: Sequence[Fact] = (),
    outcome: Outcome = Outcome.ACKNOWLEDGED,
) -> None:
    number = 1 + max(write.number for write in history.life_writes)
    history.life_writes.append(Write(number, what, frozenset(adds), frozenset(), outcome, "", began, ended))


def _see_again(history: History, **changes: Any) -> None:
    time = _afterwards(history)
    history.sightings.append(replace(history.sightings[-1], began=time, ended=time + 10, **changes))


def _insert(history: History) -> Write:
    """An acknowledged write of new rows, none of which is deleted later."""
    return next(w for w in history.writes if w.what == "pylance" and w.outcome is Outcome.ACKNOWLEDGED)


def _ids(write: Write) -> list[int]:
    return [int(fact.key) for fact in write.adds]


def _relabel(history: History, outcome: Outcome) -> Write:
    write = _insert(history)
    history.writes[history.writes.index(write)] = replace(write, outcome=outcome)
    return write


def _erase(history: History, ids: list[int]) -> None:
    for number, version in history.versions.items():
        history.versions[number] = replace(version, rows=tuple(r for r in version.rows if r.id not in ids))


def _commit(versions: dict[int, Version], change: Callable[[list[Row]], list[Row]]) -> None:
    last = max(versions)
    rows = change(list(versions[last].rows))
    versions[last + 1] = replace(versions[last], rows=tuple(sorted(rows)))


def _without_last_marks(rows: list[Row]) -> list[Row]:
    return [row._replace(marks=row.marks.rpartition(" ")[0]) for row in rows]


def _busy_windows(history: History) -> list[Window]:
    return [window for window in next(Evidence(history).chains()) if window.changes]


def _busy_deliveries(history: History, kind: str) -> list[Delivery]:
    return [delivery for delivery in history.deliveries if delivery.kind == kind and delivery.changes]


def _rewrite(history: History, window: Window) -> None:
    """Changes every reading of a window alike."""
    key = (window.consumer, window.end)
    history.windows = [window if (old.consumer, old.end) == key else old for old in history.windows]
