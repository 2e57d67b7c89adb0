"""After the last fault: each replica must do each kind of work again, with no operator's help."""

from collections.abc import Callable, Sequence
from functools import partial

from harness.wait import wait_until
from tools.history.client import Client, Shared
from tools.history.record import Job

PATIENCE_SECONDS = 60


def recover(shared: Shared, clients: Sequence[Client]) -> None:
    def must(what: str, work: Callable[[], bool]) -> None:
        try:
            wait_until(work, what, PATIENCE_SECONDS)
        except TimeoutError:
            last = shared.history.errors[-1][1] if shared.history.errors else "none"
            shared.history.unrecovered.append(f"{what}; the last error: {last}")

    for replica in shared.replicas:
        if replica.server.process.poll() is not None:
            shared.history.unrecovered.append(f"replica {replica.name} ended by itself")
            return
    for client in {type(client): client for client in clients}.values():
        for replica in shared.replicas:
            client.only = replica
            must(f"{type(client).__name__} gets no answer from replica {replica.name}", client.attempt)
    # By now later commits have taken the version of any job that died while it committed.
    must("index jobs stay unresolved", _Operator(shared, 0).attempt)
    for client in clients:
        must(f"{type(client).__name__} cannot finish", partial(client.attempt, last=True))


class _Operator(Client):
    def step(self) -> bool:
        with self.sql() as client:
            jobs = client.dicts("SHOW LANCE INDEX JOBS")
        self.history.jobs = [Job(job["IndexName"], job["Operation"], job["State"]) for job in jobs]
        # No client here releases a job. Upkeep does so itself, once a drop has destroyed the evidence.
        return all(job["State"] in ("COMMITTED", "NOT_COMMITTED") or job["ForceReleased"] for job in jobs)
