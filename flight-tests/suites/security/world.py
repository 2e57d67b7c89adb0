"""A warehouse and roles. `notes` is granted, `vault` is the same table but hidden, and `ghost` is missing."""

import shutil
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa

from harness.credentials import ADMIN_ROLE, SECRET, password_hash
from harness.flight_sql import encode
from harness.rpc import Reply, Rpc, action

PASSWORD = "correct horse: battery, stäple"
NOTES = ["lance.default.notes"]
ROLES = ADMIN_ROLE | {
    "reader": {"read": NOTES},
    "everything": {"read": ["*.*.*"]},
    "owner": {"read": NOTES, "write": NOTES, "alter": NOTES},
    "read": {"read": ["lance.work.*"]},
    "write": {"write": ["lance.work.*"]},
    "alter": {"alter": ["lance.work.*"]},
}
ROWS = pa.table(
    {
        "id": [1, 2, 3],
        "body": ["red fox", "blue whale", "red kite"],
        "vec": pa.array([[1, 0], [0, 1], [1, 1]], pa.list_(pa.float32(), 2)),
    }
)


def write_warehouse(folder: Path) -> Path:
    dataset = lance.write_dataset(ROWS, folder / "notes.lance", enable_stable_row_ids=True)
    dataset.create_scalar_index("body", "INVERTED", name="words")
    dataset.tags.create("v1", 1)
    for name in ("vault", "payroll/salaries"):
        copy_table(folder, name)
    for name in ("notes", "vault"):
        lance.dataset(folder / f"{name}.lance").create_branch("dev")
    (folder / "work").mkdir()
    return folder


def copy_table(warehouse: Path, name: str) -> Path:
    path = warehouse / f"{name}.lance"
    shutil.copytree(warehouse / "notes.lance", path, ignore=shutil.ignore_patterns("tree", "branches"))
    return path


def config(**auth: Any) -> dict[str, Any]:
    users = {"ada": {"password_hash": password_hash(PASSWORD), "roles": ["reader"]}}
    return {
        "auth": {"secret": SECRET, "roles": ROLES, "users": users} | auth,
        "telemetry": {"log_format": "json"},
    }


def set_option(address: str, bearer: str | None) -> Reply:
    """Changes a setting, which makes the server issue a token and a cookie that carry it."""
    with Rpc(address, bearer) as rpc:
        body = encode({1: {1: "time_zone", 2: {1: "Asia/Tokyo"}}})
        return rpc.call("DoAction", action("SetSessionOptions", body))
