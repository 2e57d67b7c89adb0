"""Holds `src/` to the layers of `docs/architecture.md`: a module imports only from lower ranks."""

import re
from pathlib import Path

import pytest

from harness.server import REPOSITORY

SOURCE = REPOSITORY / "src"
ROWS = re.findall(r"^\| (\d+) \| (`.*?`) \|", (REPOSITORY / "docs/architecture.md").read_text(), re.MULTILINE)
RANKS = {module: int(rank) for rank, cell in ROWS for module in re.findall(r"`(\w+)`", cell)}
RANKS["main"] = max(RANKS.values()) + 1
NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|\'\\?"\'|"(?:\\.|[^"\\])*"', re.DOTALL)


def module_of(file: Path) -> str:
    return file.relative_to(SOURCE).parts[0].removesuffix(".rs")


def code_of(module: str) -> dict[Path, str]:
    files = (file for file in SOURCE.rglob("*.rs") if module_of(file) == module)
    return {file.relative_to(SOURCE): NOT_CODE.sub("", file.read_text()) for file in files}


def spelled_out(tree: str) -> list[str]:
    """`a::{b, c::{d}}` as `a::b` and `a::c::d`."""
    group = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if not group:
        return [path.split()[0] for path in tree.split(",") if path.strip()]
    items = ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())
    return spelled_out(tree[: group.start()] + items + tree[group.end() :])


def paths(code: str) -> list[str]:
    """Those that the code imports, and those that it writes out from `crate` or `super`."""
    uses = re.compile(r"\buse ([^;]+);")
    written = re.findall(r"\b(?:crate|super)(?:::\w+)+", uses.sub("", code))
    return [path for tree in uses.findall(code) for path in spelled_out(tree)] + written


def imports(code: str) -> set[str]:
    return {path.split("::")[1] for path in paths(code) if path.startswith("crate::")}


def file_imports() -> dict[tuple[str, ...], set[tuple[str, ...]]]:
    """For each file, the files that define what it names."""
    files = {
        tuple(part for part in file.with_suffix("").parts if part != "mod"): code
        for module in RANKS
        for file, code in code_of(module).items()
    }

    def absolute(file, path):
        parts = tuple(path.split("::"))
        if parts[0] == "crate":
            return parts[1:]
        ups = parts.count("super")
        return file[: len(file) - ups] + parts[ups:] if ups or (*file, parts[0]) in files else None

    named = {file: [p for path in paths(code) if (p := absolute(file, path))] for file, code in files.items()}

    def definer(path):
        file = next((path[:end] for end in range(len(path), 0, -1) if path[:end] in files), ())
        name = path[len(file) : len(file) + 1]
        further = [other for other in named.get(file, []) if other[-1:] == name and other != path]
        return definer(further[0]) if further else file

    return {file: {definer(path) for path in all_named} - {file} for file, all_named in named.items()}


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


def test_no_two_files_import_each_other():
    """A folder's `mod.rs` and the files in it are one module, and may."""
    graph = file_imports()
    assert ("engine", "parts") in graph["engine", "run", "context"]
    mutual = [(a, b) for a in graph for b in graph[a] if a < b and a in graph.get(b, ())]
    assert [(a, b) for a, b in mutual if b[: len(a)] != a] == []


def test_only_bind_permits_a_read():
    callers = [module for module in RANKS if module not in {"auth", "bind", "server"}]
    files = {file: code for module in callers for file, code in code_of(module).items()}
    assert [file for file, code in files.items() if "Right::Read" in code] == []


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
