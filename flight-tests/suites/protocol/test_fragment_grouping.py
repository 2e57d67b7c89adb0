"""EXPLAIN says how a scan's fragments are grouped, under Doris's name."""

import pytest


@pytest.mark.parametrize(
    ("text", "scans"),
    [
        ("SELECT * FROM multi_frag", 1),
        ("SELECT row_id FROM time_travel FOR VERSION AS OF 2", 1),
        ("SELECT row_id FROM time_travel@tag(v1) WHERE row_id > 1", 1),
        ("ANALYZE SELECT * FROM multi_frag", 1),
        ("SELECT * FROM people JOIN sales.orders ON id = person_id", 2),
    ],
)
def test_each_scan_names_its_grouping(sql, text, scans):
    plan = sql.explain(text)
    assert plan.count("lanceFragmentGrouping=FRAGMENT") == plan.count("lanceFragments=") >= scans
