"""Holds `src/` to the layers of `docs/architecture.md`: a module imports only from lower ranks."""

import re
from pathlib import Path

import pytest

from harness.server import REPOSITORY

SOURCE = REPOSITORY / "src"
LAYERS = [
    "error",
    "model clock metrics",
    "resources",
    "sql auth storage",
    "dialect catalog ledger",
    "snapshot",
    "read commit",
    "write index",
    "engine",
    "flight cluster",
    "server",
    "cli",
    "main",
]
RANKS = {module: rank for rank, layer in enumerate(LAYERS) for module in layer.split()}
NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|\'\\?"\'|"(?:\\.|[^"\\])*"', re.DOTALL)


def module_of(file: Path) -> str:
    return file.relative_to(SOURCE).parts[0].removesuffix(".rs")


def code_of(module: str) -> dict[Path, str]:
    files = (file for file in SOURCE.rglob("*.rs") if module_of(file) == module)
    return {file.relative_to(SOURCE): NOT_CODE.sub("", file.read_text()) for file in files}


def imports(code: str) -> set[str]:
    """The top-level modules named after `crate::`, also in `crate::{a, b::{c}}`."""
    found = set(re.findall(r"\bcrate::(\w+)", code))
    for group in re.findall(r"\bcrate::\{([^;]*)\};", code):
        while "{" in group:
            group = re.sub(r"\{[^{}]*\}", "", group)
        found |= set(re.findall(r"(?:^|,)\s*(\w+)", group))
    return found


def users(modules: list[str], crate: str) -> list[Path]:
    pattern = re.compile(rf"(?<![:\w]){crate}(_\w+)?::")
    return [file for module in modules for file, code in code_of(module).items() if pattern.search(code)]


def test_every_module_has_a_rank():
    assert {module_of(file) for file in SOURCE.rglob("*.rs")} == set(RANKS)


@pytest.mark.parametrize("module", RANKS)
def test_a_module_imports_only_from_lower_ranks(module):
    allowed = {other for other, rank in RANKS.items() if rank < RANKS[module]} | {module}
    wrong = {file: imports(code) - allowed for file, code in code_of(module).items()}
    assert {file: modules for file, modules in wrong.items() if modules} == {}


def test_tonic_stays_out_of_everything_below_flight():
    assert users([module for module, rank in RANKS.items() if rank < RANKS["flight"]], "tonic") == []


def test_lance_stays_out_of_the_modules_that_touch_no_table():
    assert users(["model", "sql", "auth", "flight"], "lance") == []


def test_the_dialect_touches_no_table_and_does_no_io():
    code = code_of("dialect")
    assert set().union(*map(imports, code.values())) <= {"dialect", "sql", "resources", "model", "error"}
    assert [file for file, text in code.items() if re.search(r"\blance::|\bobject_store::", text)] == []


def test_the_check_sees_grouped_imports_and_passes_over_comments():
    code = 'use crate::{a::{b, c}, d};\n// crate::e\nlet x = crate::f::g("crate::h");'
    assert imports(NOT_CODE.sub("", code)) == {"a", "d", "f"}
    assert users(["error"], "lance")
