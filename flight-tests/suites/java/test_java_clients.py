"""Runs the Maven project in this folder against two servers: an open one, and one with TLS and users."""

import os
import re
import shutil
import subprocess
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from harness.credentials import SECRET, Authority, password_hash, token
from harness.items import write_items
from harness.tools import cache_dir, prefix

MOMENT = datetime(2026, 9, 19, 13, 6, 10, 123_000)
PASSWORD = "pass: w\u00f6rd & more"
VALUES = {
    "flag": (pa.bool_(), True),
    **{f"i{bits}": (pa.type_for_alias(f"int{bits}"), -(2 ** (bits - 1))) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (pa.type_for_alias(f"uint{bits}"), 2**bits - 1) for bits in (8, 16, 32, 64)},
    "f16": (pa.float16(), 1.5),
    "f32": (pa.float32(), 0.1),
    "f64": (pa.float64(), 0.1),
    "d128": (pa.decimal128(38, 2), Decimal("12345678901234567890.01")),
    "d256": (pa.decimal256(50, 2), Decimal("1234567890123456789012345678901234567890.01")),
    "text": (pa.string(), "it's \u6728 \U0001f333"),
    "large_text": (pa.large_string(), "large"),
    "label": (pa.dictionary(pa.int32(), pa.string()), "red"),
    "document": (pa.json_(), '{"a":1}'),
    "bytes": (pa.binary(), b"\x00\xff"),
    "large_bytes": (pa.large_binary(), b"\x00\xff"),
    "fixed_bytes": (pa.binary(2), b"\x00\xff"),
    "date32": (pa.date32(), date(2026, 9, 19)),
    "date64": (pa.date64(), date(2026, 9, 19)),
    "time_s": (pa.time32("s"), time(13, 6, 10)),
    "time_us": (pa.time64("us"), time(13, 6, 10)),
    "ts_s": (pa.timestamp("s"), MOMENT.replace(microsecond=0)),
    **{f"ts_{unit}": (pa.timestamp(unit), MOMENT) for unit in ("ms", "us", "ns")},
    "ts_tokyo": (pa.timestamp("us", "Asia/Tokyo"), MOMENT.replace(tzinfo=UTC)),
    "span": (pa.duration("ms"), timedelta(seconds=1.5)),
    "vec32": (pa.list_(pa.float32(), 2), [0.5, 2]),
    "vec16": (pa.list_(pa.float16(), 2), [0.5, 2.0]),
    "vec8": (pa.list_(pa.uint8(), 2), [1, 255]),
    "matrix": (pa.list_(pa.list_(pa.float32(), 2)), [[0.5, 2]]),
    "tags": (pa.list_(pa.string()), ["a", None]),
    "large_tags": (pa.large_list(pa.string()), ["a", None]),
    "point": (pa.struct({"x": pa.uint8(), "y": pa.float16()}), {"x": 1, "y": 0.5}),
    "counts": (pa.map_(pa.string(), pa.int32()), [("a", 1)]),
    "nothing": (pa.null(), None),
}


def write_catalogs(folder: Path) -> dict[str, dict[str, Path]]:
    main, archive = folder / "lance", folder / "archive"
    write_items(main)
    types = {name: pa.array([value, None], kind) for name, (kind, value) in VALUES.items()}
    types["blob"] = lance.blob_array([b"\x00\xff", None])
    lance.write_dataset(pa.table({"id": [1, 2], **types}), main / "types.lance", data_storage_version="2.2")
    lance.write_dataset(pa.table({"n": range(1000)}), main / "numbers.lance")
    lance.write_dataset(pa.table({"id": [7]}), main / "sales" / "orders.lance")
    lance.write_dataset(pa.table({"name": ["elm"]}), archive / "items.lance")
    lance.write_dataset(pa.table({"id": [1]}), main / "damaged.lance")
    for manifest in (main / "damaged.lance" / "_versions").glob("*.manifest"):
        manifest.write_bytes(b"not a manifest")
    return {"lance": {"warehouse": main}, "archive": {"warehouse": archive}}


@pytest.fixture(scope="module")
def servers(serve_module, tmp_path_factory) -> dict[str, str]:
    """The variables that Servers.java reads."""
    folder = tmp_path_factory.mktemp("java")
    authority = Authority()
    (folder / "ca.crt").write_text(authority.cert)
    # So short a keepalive puts empty batches into many results.
    config = {"catalogs": write_catalogs(folder), "server": {"keepalive": "20ms"}}
    auth = {
        "secret": SECRET,
        "users": {"ada": {"password_hash": password_hash(PASSWORD), "roles": ["analyst"]}},
        "roles": {"analyst": {"read": ["lance.default.items"]}},
    }
    secure = serve_module(config=config | {"auth": auth, "tls": authority.issue().save(folder)})
    return {
        "JAVA_TEST_OPEN_ADDRESS": serve_module(config=config).address,
        "JAVA_TEST_SECURE_ADDRESS": secure.address,
        "JAVA_TEST_CA_FILE": str(folder / "ca.crt"),
        "JAVA_TEST_PASSWORD": PASSWORD,
        "JAVA_TEST_TOKEN": token("analyst"),
    }


def has_jdk(mvn: str) -> bool:
    """Whether this Maven runs on Java 17 or later, with a compiler."""
    said = subprocess.run([mvn, "--version"], capture_output=True, text=True, check=False).stdout
    java = re.search(r"Java version: (\d+).*runtime: (.+)", said)
    return java is not None and int(java[1]) >= 17 and Path(java[2], "bin", "javac").exists()


def maven() -> tuple[str, dict[str, str]]:
    """The machine's Maven if it will do, or else conda-forge's, and the variables that it needs."""
    if (installed := shutil.which("mvn")) and has_jdk(installed):
        return installed, {}
    folder = prefix("maven openjdk=17")
    return str(folder / "bin" / "mvn"), {"JAVA_HOME": str(folder / "lib" / "jvm")}


@pytest.mark.timeout(900)  # The first run downloads the drivers.
@pytest.mark.parametrize("module", ["jdbc", "adbc"])
def test_maven(servers, module):
    """`JAVA_TEST_OPTIONS` adds to Maven's arguments: `-Djdbc.version=...`, `-Dtest=...`."""
    options = [
        f"-Dmaven.repo.local={cache_dir() / 'maven'}",
        *os.environ.get("JAVA_TEST_OPTIONS", "").split(),
    ]
    mvn, java = maven()
    result = subprocess.run(
        [mvn, "--batch-mode", "--no-transfer-progress", "--projects", module, *options, "test"],
        cwd=Path(__file__).parent,
        env={"MAVEN_OPTS": "-XX:TieredStopAtLevel=1"} | os.environ | java | servers | {"LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        pytest.fail(result.stdout.split("[INFO] Results:")[-1] + result.stderr, pytrace=False)
