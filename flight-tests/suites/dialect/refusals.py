"""What an error must look like when the statement is at fault, or asks for what the server does not do."""

import re

from harness.client import Failure

NAMES = {"ERR_SYNTAX", "ERR_INVALID_ARGUMENT", "ERR_NOT_SUPPORTED", "ERR_LIMIT_EXCEEDED", "ERR_MEMORY_LIMIT"}
INTERNALS = re.compile(
    r"(?i:internal error|bug in DataFusion|bug report|panic|assertion failed)"
    r"|\b[A-Z][a-z]\w* \{ \w+: |Span\(|\bSome\(|retract_batch"
)


def is_clear(failed: Failure) -> bool:
    """It blames the statement, and shows no panic, no Rust value and no talk of a bug."""
    return failed.name in NAMES and not INTERNALS.search(failed.message)
