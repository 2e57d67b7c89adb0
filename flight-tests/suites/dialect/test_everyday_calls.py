"""The functions that analysts reach for first. `suites/functions` has the edges."""

import pytest

from suites.dialect.engines import Case

SCALARS = [
    "year(ts), month(ts), day(ts), hour(ts), quarter(ts), week(ts), dayofweek(ts)",
    "dayname(ts), monthname(ts), date(ts), last_day(ts), epoch(ts), epoch_ms(ts)",
    "strftime(ts, '%Y-%m-%d %H:%M'), strptime('03/04/2021', '%d/%m/%Y')",
    "date_diff('day', ts, TIMESTAMP '2024-06-01'), datediff('month', ts, TIMESTAMP '2024-06-01')",
    "date_add(ts, INTERVAL 1 DAY), date_sub('month', ts, TIMESTAMP '2024-06-01')",
    "age(TIMESTAMP '2024-06-01', ts), time_bucket(INTERVAL '7 days', ts)",
    "make_timestamp(2020, 1, id, 3, 4, 5.5)",
    "if(id > 2, 'a', 'b'), len(tags), len(shop), sign(qty - 2), mod(id, 2), ceiling(price), isinf(price)",
    "regexp_extract(meta, '[a-z]+'), regexp_matches(meta, 'pro'), regexp_extract_all(meta, '[a-z]+')",
    "string_split(meta, ':'), split(meta, ','), format('{}: {}', shop, id), printf('%s %03d', shop, id)",
    "hex(id)",
    "list_value(id, qty), list_sum([id, qty])::BIGINT, list_cosine_similarity([1.0, id], [2.0, 1.0])",
    "array_cosine_similarity([3, 4]::DOUBLE[2], [4, 3]::DOUBLE[2])",
    "json_extract_string(meta, '$.plan'), json_object('id', id, 'shop', shop), to_json(tags)",
    "typeof(id), typeof(ts), hash(id) = hash(id), len(gen_random_uuid()::TEXT)",
    "len(current_user) > 0, len(current_database()) > 0, len(current_schema()) > 0",
]
TOTALS = [
    "any_value(qty ORDER BY id), first(id ORDER BY ts), last(id ORDER BY ts), list(id ORDER BY id)",
    "arg_max(id, price), arg_min(id, price), max_by(id, ts), min_by(id, ts)",
    "mode(qty), count_if(qty > 2), variance(price), product(qty), histogram(qty)",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY price), quantile_disc(qty, 0.5)",
    "approx_count_distinct(shop), group_concat(shop ORDER BY id)",
]


@pytest.mark.parametrize("calls", SCALARS + TOTALS)
def test_they_give_duckdbs_answers(shops, calls):
    shops.check(Case(f"SELECT {calls} FROM s"))
