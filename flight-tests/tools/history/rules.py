"""The promises, each as a function that tells where a history breaks it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from tools.history import table
from tools.history.life_rules import LIFE_RULES, Lives
from tools.history.record import SUBSCRIBED, Fact, History, Outcome, Row, Window, Write

# What a fault can cause. Any other error, such as a missing table or damaged data, is a false report.
HONEST_ERRORS = {
    "ERR_CANCELLED",
    "ERR_SHUTTING_DOWN",
    "ERR_INCR_VISIBLE_WAIT_TIMEOUT",
    "ERR_INCR_WINDOW_NOT_READY",
    "ERR_LANCE_INDEX_MUTATION_BUSY",
    "ERR_LANCE_INDEX_MUTATION_COMMITTED_REFRESH_INCOMPLETE",
    "ERR_LANCE_INDEX_MUTATION_INDETERMINATE",
    "ERR_LANCE_INDEX_MUTATION_REJECTED",
    "ERR_STORAGE",
    "ERR_WRITE_CONFLICT",
    "ERR_WRITE_OUTCOME_UNKNOWN",
    "ERR_WRITE_PARTLY_APPLIED",
}

Effect = tuple[int, Fact]  # 1 adds the fact, -1 removes it


class Evidence:
    """A history, with each difference between two versions laid at the door of a write."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.landings: dict[int, dict[int, Counter[Effect]]] = defaultdict(lambda: defaultdict(Counter))
        self.strays: list[tuple[int, Effect]] = []
        owners = {effect: write.number for write in history.writes for effect in effects(write)}
        before = history.versions[history.first_version].facts()
        for version in range(history.first_version + 1, max(history.versions) + 1):
            after = history.versions[version].facts()
            for sign, changed in ((1, after - before), (-1, before - after)):
                for fact in changed.elements():
                    if (sign, fact) in owners:
                        self.landings[owners[sign, fact]][version][sign, fact] += 1
                    else:
                        self.strays.append((version, (sign, fact)))
            before = after

    def writes(self, outcome: Outcome) -> list[Write]:
        return [write for write in self.history.writes if write.outcome is outcome]

    def is_whole_and_once(self, write: Write) -> bool:
        return list(self.landings[write.number].values()) == [Counter(effects(write))]

    def describe(self, write: Write) -> str:
        found = {version: list(seen.elements()) for version, seen in self.landings[write.number].items()}
        return f"write {write.number} ({write.what}; {write.error or 'no error'}) left, by version, {found}"

    @cached_property
    def row_commits(self) -> list[tuple[Write, int]]:
        """The writes that changed rows, with their versions."""
        return [
            (write, version)
            for write in self.history.writes
            for version, seen in self.landings[write.number].items()
            if any(fact.kind != "index" for _, fact in seen)
        ]

    def acknowledged_before(self, moment: int) -> int:
        """The newest version that a writer had been told of by then."""
        told = (
            v
            for write, v in self.row_commits
            if write.outcome is Outcome.ACKNOWLEDGED and write.ended < moment
        )
        return max(told, default=0)

    @cached_property
    def changes(self) -> dict[int, Counter[tuple[int, Row]]]:
        """The rows that each version added (1) and removed (-1)."""
        found = {}
        bags = ((number, Counter(version.rows)) for number, version in sorted(self.history.versions.items()))
        for (_, old), (number, new) in itertools.pairwise(bags):
            found[number] = Counter((1, row) for row in (new - old).elements())
            found[number].update((-1, row) for row in (old - new).elements())
        return found

    def chains(self) -> Iterator[list[Window]]:
        """Each consumer's windows in order, as they were first answered."""
        first: dict[int, dict[int, Window]] = defaultdict(dict)
        for window in self.history.windows:
            first[window.consumer].setdefault(window.end, window)
        return (list(chain.values()) for chain in first.values())


def effects(write: Write) -> list[Effect]:
    return [(1, fact) for fact in write.adds] + [(-1, fact) for fact in write.removes]


def acknowledged_once(evidence: Evidence) -> Iterator[str]:
    """An acknowledged write appears exactly once."""
    for write in evidence.writes(Outcome.ACKNOWLEDGED):
        if not evidence.is_whole_and_once(write):
            yield evidence.describe(write)


def failed_never(evidence: Evidence) -> Iterator[str]:
    """A confirmed failure never appears."""
    for write in evidence.writes(Outcome.FAILED):
        if evidence.landings[write.number]:
            yield evidence.describe(write)


def unknown_whole_or_absent(evidence: Evidence) -> Iterator[str]:
    """A write of unknown outcome appears whole and once, or not at all."""
    for write in evidence.writes(Outcome.UNKNOWN):
        if evidence.landings[write.number] and not evidence.is_whole_and_once(write):
            yield evidence.describe(write)


def nothing_unasked(evidence: Evidence) -> Iterator[str]:
    """No version adds or loses what no write asked for. This is how a lost update shows."""
    for version, (sign, fact) in evidence.strays:
        yield f"version {version} {'adds' if sign > 0 else 'loses'} {fact}"


def upkeep_changes_nothing(evidence: Evidence) -> Iterator[str]:
    """A commit of upkeep leaves the rows and the indexes' names as they were, and is in no window."""
    history = evidence.history
    reported = {change.version for window in history.windows for change in window.changes}
    for number in history.upkeep_commits():
        old, new = history.versions[number - 1], history.versions[number]
        if (old.rows, old.indexes) != (new.rows, new.indexes):
            yield f"version {number} of upkeep changes {set(old.facts()) ^ set(new.facts()) or 'a count'}"
        if number in reported:
            yield f"a window reports changes for version {number} of upkeep"


def pins_hold(evidence: Evidence) -> Iterator[str]:
    """A pinned read is one version of the table, and always the same one."""
    versions = evidence.history.versions
    snapshots = {version.rows for version in versions.values()}
    first: dict[str, tuple[Row, ...]] = {}
    for read in evidence.history.reads:
        if first.setdefault(read.pin, read.rows) != read.rows:
            yield f"{read.pin} changed by {set(read.rows) ^ set(first[read.pin])}"
        elif read.rows not in (snapshots if read.version is None else [versions[read.version].rows]):
            yield f"{read.pin} gave rows that its version does not hold"


def reads_are_fresh(evidence: Evidence) -> Iterator[str]:
    """A new statement sees every write that was acknowledged before it, on any replica."""
    newest = {version.rows: number for number, version in sorted(evidence.history.versions.items())}
    for read in evidence.history.reads:
        due = evidence.acknowledged_before(read.began)
        if read.version is None and newest.get(read.rows, due) < due:
            yield f"{read.pin} read version {newest[read.rows]} after {due} was acknowledged"


def windows_hold(evidence: Evidence) -> Iterator[str]:
    """An accepted window never changes, and a commit has one time for all consumers."""
    first: dict[tuple[int | None, int], Window] = {}
    times: dict[int, set[int]] = defaultdict(set)
    for window in evidence.history.windows:
        earlier = first.setdefault((window.start, window.end), window)
        if earlier.changes != window.changes:
            yield f"{window} changed by {set(window.changes) ^ set(earlier.changes)}"
        for change in window.changes:
            times[change.version].add(change.time)
    yield from (f"version {version} has the times {seen}" for version, seen in times.items() if len(seen) > 1)


def windows_join(evidence: Evidence) -> Iterator[str]:
    """Adjacent windows hold every change once, whole and in order."""
    for chain in evidence.chains():
        reached = 0
        for window in chain:
            last = max([reached, *(change.version for change in window.changes)])
            due = Counter(
                (version, *change)
                for version in range(reached + 1, last + 1)
                for change in evidence.changes[version].elements()
            )
            got = Counter(change[:3] for change in window.changes)
            if got != due:
                yield f"{window} lacks {list(due - got)} and has {list(got - due)} too many"
            reached = last


def windows_keep_time(evidence: Evidence) -> Iterator[str]:
    """A window reaches every write acknowledged before its end, and none begun after it."""
    began: dict[int, int] = {}  # of the writes that share a commit, the last
    for write, version in evidence.row_commits:
        began[version] = max(write.began, began.get(version, 0))
    for chain in evidence.chains():
        reached = 0
        for window in chain:
            reached = max([reached, *(change.version for change in window.changes)])
            if reached < (due := evidence.acknowledged_before(window.end)):
                yield f"{window} stops at version {reached}, but {due} was acknowledged"
            for version, time in {(change.version, change.time) for change in window.changes}:
                if not max(window.start or 0, began.get(version, 0)) <= time < window.end:
                    yield f"{window} holds version {version} with the time {time}"


def subscriptions_replay(evidence: Evidence) -> Iterator[str]:
    """A subscriber's replay is a later version after each offset, and at last the table.

    With DETAIL it passes through every version that changed a row.
    """
    versions = evidence.history.versions
    for kind in SUBSCRIBED:
        copy: Counter[Row] = Counter()
        reached = 0
        for changes in (d.changes for d in evidence.history.deliveries if d.kind == kind and d.changes):
            for change in changes:
                copy[change.row] += change.sign
            version = changes[-1].version
            if version <= reached or copy != Counter(versions[version].rows):
                yield f"the {kind} subscriber, coming from version {reached}, does not arrive at {version}"
                break
            if kind == "DETAIL" and reached and any(evidence.changes[v] for v in range(reached + 1, version)):
                yield f"the DETAIL subscriber got no offset between the versions {reached} and {version}"
            reached = version
        else:
            if copy != Counter(versions[max(versions)].rows):
                yield f"the {kind} subscriber stops at version {reached}"


def searches_are_exact(evidence: Evidence) -> Iterator[str]:
    """A search equals brute force on the version that it names, whatever indexes exist."""
    for search in evidence.history.searches:
        ids = [row.id for row in evidence.history.versions[search.version].rows]
        if search.ids != (due := table.search(search.kind, search.argument, ids)):
            wrong = sorted(set(search.ids) ^ set(due)) or "their order"
            yield f"{search.kind} search {search.argument} at version {search.version} errs in {wrong}"


def jobs_tell_the_truth(evidence: Evidence) -> Iterator[str]:
    """A job is listed as committed exactly if its index was built or dropped."""
    committed = {
        (job.index, job.operation.split()[0]) for job in evidence.history.jobs if job.state == "COMMITTED"
    }
    for write in evidence.history.writes:
        for sign, fact in effects(write):
            listed = (fact.key, "CREATE" if sign > 0 else "DROP") in committed
            if fact.kind == "index" and listed != bool(evidence.landings[write.number]):
                yield f"{evidence.describe(write)}, and its job says otherwise"


def keys_are_unique(evidence: Evidence) -> Iterator[str]:
    """No read of `k` sees a key twice, and no version of it holds one twice."""
    history = evidence.history
    stored = ((f"version {n}", [row.id for row in held.rows]) for n, held in history.key_versions.items())
    for where, keys in itertools.chain(history.key_reads, stored):
        if repeated := [key for key, count in Counter(keys).items() if count > 1]:
            yield f"{where} has the keys {repeated} more than once"


def keyed_writes_tell_the_truth(evidence: Evidence) -> Iterator[str]:
    """The outcome of a write to `k` is true, no upsert is lost, and a key that is called taken is."""
    history = evidence.history
    keyed = Evidence(History(writes=history.key_writes, versions=history.key_versions))
    # A new row belongs to whichever write came first, and shows by that write's mark.
    keyed.strays = [(v, (sign, fact)) for v, (sign, fact) in keyed.strays if sign < 0 or fact.kind == "mark"]
    for rule in (acknowledged_once, failed_never, unknown_whole_or_absent, nothing_unasked):
        yield from rule(keyed)
    taken = {row.id for row in history.key_versions[max(history.key_versions)].rows}
    for write in history.duplicates():
        if not any(fact.key in taken for fact in write.adds):
            yield f"{keyed.describe(write)}, though no row has its keys"


def errors_are_honest(evidence: Evidence) -> Iterator[str]:
    """A passing fault is never reported as something lasting."""
    return (message for name, message in evidence.history.errors if name not in HONEST_ERRORS)


def all_recovers(evidence: Evidence) -> Iterator[str]:
    """When the faults stop, no call hangs, every job settles and every kind of work succeeds."""
    return iter(evidence.history.unrecovered)


RULES: tuple[Callable[[Evidence], Iterator[str]], ...] = (
    acknowledged_once,
    failed_never,
    unknown_whole_or_absent,
    nothing_unasked,
    upkeep_changes_nothing,
    pins_hold,
    reads_are_fresh,
    windows_hold,
    windows_join,
    windows_keep_time,
    subscriptions_replay,
    searches_are_exact,
    jobs_tell_the_truth,
    keys_are_unique,
    keyed_writes_tell_the_truth,
    errors_are_honest,
    all_recovers,
)

RULE_NAMES = [rule.__name__ for rule in (*RULES, *LIFE_RULES)]


def check(history: History) -> dict[str, list[str]]:
    """The broken rules by name, each with its cases."""
    evidence, lives = Evidence(history), Lives(history)
    found = [rule(evidence) for rule in RULES] + [rule(lives) for rule in LIFE_RULES]
    return {name: cases for name, cases in zip(RULE_NAMES, map(list, found), strict=True) if cases}
