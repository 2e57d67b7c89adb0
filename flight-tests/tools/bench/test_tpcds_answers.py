"""The 99 TPC-DS queries at scale 0.05, through ADBC, against native DuckDB."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest
from duckdb import DuckDBPyConnection

from harness.server import Server, Servers
from tools.bench import answers, data, duck, tpcds

# At this scale these queries find nothing, and a plan that loses rows would pass. So the tests that match
# each pattern are replaced by TRUE, for both engines.
DROPPED = {
    "Q4": r"t_[cw]_firstyear.dyear = 2001",
    "Q8": r"count\(\*\) > 10|\(SUBSTRING\(s_zip, 1, 2\) = SUBSTRING\(V1.ca_zip, 1, 2\)\)",
    "Q10": r"ca_county IN \([^)]*\)",
    "Q13": r"cd_\w+_status = '[^']*'",
    "Q23": r"count\(\*\) > ?4",
    "Q24": r"s_market_id=8|i_color = 'peach'|s_zip = ca_zip",
    "Q25": r"d\d.d_year = 2001|d1.d_moy = 4",
    "Q31": r"ws\d.d_year ?= ?2000",
    "Q32": r"i_manufact_id = 977",
    "Q37": r"i_manufact_id IN \([^)]*\)",
    "Q41": r"i_(units|size) = '[^']*'|i_manufact_id BETWEEN 738 AND 738\+40",
    "Q54": r"ca_county = s_county|i_class = 'maternity'",
    "Q64": r"i_color IN \([^)]*\)|i_current_price BETWEEN 64[ +\d]* AND 64 \+ \d+",
    "Q73": r"cnt BETWEEN 1 AND 5",
    "Q82": r"i_manufact_id IN \([^)]*\)",
    "Q83": r"d_date IN \('[^)]*\)",
    "Q85": r"cd1.cd_\w+_status = '[^']*'|d_year = 2000|ca_state IN \([^)]*\)",
    "Q90": r"web_page.wp_char_count BETWEEN 5000 AND 5200",
    "Q91": r"d_moy = 11|d_year = 1998|ca_gmt_offset = -7",
    "Q92": r"i_manufact_id = 350",
    "Q93": r"r_reason_desc = 'reason 28'",
}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("tpcds")
    tpcds.write(folder, 0.05)
    return folder


@pytest.fixture(scope="module")
def server(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def native(warehouse: Path) -> Iterator[DuckDBPyConnection]:
    with duck.native(data.native_copy(warehouse)) as connection:
        yield connection


@pytest.fixture(scope="module")
def queries() -> dict[str, str]:
    texts = tpcds.queries()
    texts["Q44"] = texts["Q44"].replace("ss_store_sk = 4", "ss_store_sk = 1")  # There is only one store.
    texts["Q65"] = texts["Q65"].replace("0.1 * sb.ave", "0.7 * sb.ave")  # Every item sells well.
    return texts | {name: re.sub(pattern, "TRUE", texts[name]) for name, pattern in DROPPED.items()}


@pytest.mark.parametrize("name", [f"Q{number}" for number in range(1, 100)])
def test_answer_equals_duckdb(
    server: Server, native: DuckDBPyConnection, queries: dict[str, str], name: str
) -> None:
    wanted = answers.ask(native, queries[name], tpcds.quotient_error(name))
    assert any(value is not None for tied in wanted.ties for row in tied for value in row), "finds nothing"
    assert wanted.difference(server.sql.query(queries[name])) is None
