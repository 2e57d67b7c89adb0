"""Reads the log of a server that has `telemetry.log_format = "json"`."""

import json
import re
from typing import Any

from harness.server import Server
from harness.wait import wait_until


def records(server: Server) -> list[dict[str, Any]]:
    """Each finished line, with its fields at the top level."""
    lines = map(json.loads, server.log.split("\n")[:-1])
    return [line | line.get("fields", {}) for line in lines]


def audit(server: Server) -> list[dict[str, Any]]:
    return [record for record in records(server) if record["target"] == "lancegate::audit"]


def audit_of(server: Server, **fields: Any) -> dict[str, Any]:
    """The latest audit line with these values. It may be written just after the client has its answer."""

    def matching() -> list[dict[str, Any]]:
        return [line for line in audit(server) if fields.items() <= line.items()]

    return wait_until(matching, f"an audit line with {fields}")[-1]


def query_id(message: str) -> str:
    """The id that an error message quotes."""
    [found] = re.findall(r"\(query (\S+)\)", message)
    return str(found)
