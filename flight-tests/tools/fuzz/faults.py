"""What counts as a fault in a reply or a log line, under a name that cases with one cause share."""

import json
import re

from harness.rpc import Reply

Faults = dict[str, str]  # cause: detail


def _general(message: str) -> str:
    """Without the ids, names and numbers of one case."""
    message = re.sub(r" \(query \S+\)", "", message)
    return re.sub(r"""'[^']*'|"[^"]*"|\d+""", "_", message)[:70]


def in_reply(reply: Reply, names: set[str]) -> Faults:
    """`names` are the errors that no input may cause."""
    if reply.status != "OK" and reply.name is None:
        return {f"an error without a name: {reply.status} {_general(reply.message)}": reply.message[:400]}
    return {f"{_general(reply.message)}": reply.message[:400]} if reply.name in names else {}


def in_log(lines: list[str]) -> Faults:
    """Panics, or else the causes of internal errors: a panic is often followed by one."""
    panics, internal = {}, {}
    for record in (json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")):
        if panic := record.get("panic"):
            place = panic.split("\n")[0].removeprefix("panicked at ").rstrip(":")
            panics["a panic at " + re.sub(r".*/registry/src/[^/]+/", "", place)] = ascii(panic[:500])
        elif record.get("error") == "ERR_INTERNAL":
            internal[f"ERR_INTERNAL: {_general(record['cause'])}"] = ascii(record["cause"][:500])
    return panics or internal


def of_death(status: int, lines: list[str]) -> Faults:
    """The runtime's last words are not JSON."""
    words = " ".join(line for line in lines if line and not line.startswith("{"))
    return {f"the server died with status {status}: {_general(words)}": words[:400]}
