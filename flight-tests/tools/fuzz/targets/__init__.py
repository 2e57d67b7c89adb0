"""The fuzzers by name. Each makes its seeds on a rig, and then a case from random numbers alone."""

from collections.abc import Callable

from tools.fuzz.rig import Rig, Target
from tools.fuzz.targets import ipc, search, sql, state, tickets

TARGETS: dict[str, Callable[[Rig], Target]] = {
    "sql": sql.Statements,
    "tickets": tickets.Tickets,
    "ipc": ipc.Uploads,
    "search": search.Searches,
    "state": state.Records,
}
