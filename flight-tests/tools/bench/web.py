"""`hits`, a made-up log of page views: at scale 1, ten million of them in March 2025.

As in a real log, rows come nearly in order of time, a few users, sites and pages make most of the traffic,
and many texts are empty. A page has one site and one title, and a user one region and one device.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

ROWS = 10_000_000
SITES = 1_000
START = np.datetime64("2025-03-01", "s")
SECONDS = 31 * 86_400
BATCH = 250_000

SECTIONS = ["news", "shop", "forum", "video", "blog", "help", "sport", "travel", "search", "account"]
COUNTRIES = ["US", "DE", "IN", "BR", "GB", "FR", "JP", "PL", "ES", "CA", "MX", "IT", "NL", "SE", "KE", "NZ"]
STATUSES = np.array([200, 304, 404, 500], np.int16)
# Words that the queries look for, by their rank in the vocabulary.
KNOWN_WORDS = {12: "weather", 60: "recipe", 150: "café", 400: "ticket"}

Numbers = NDArray[np.int64]


def write(warehouse: Path, scale: float) -> None:
    # Lance's default, or less, so that small scales have as many fragments as scale 1.
    per_file = round(2**20 * min(scale, 1))
    batches = _batches(round(ROWS * scale))
    first = next(batches)
    rows = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    lance.write_dataset(rows, warehouse / "hits.lance", max_rows_per_file=per_file)


def _batches(rows: int) -> Iterator[pa.RecordBatch]:
    rng = np.random.default_rng(26)
    words = _vocabulary(rng)
    users, pages = _users(rng, rows // 6), _pages(rng, words, rows // 8)
    phrases = _phrases(rng, words, rows // 20, " ", 3)
    referrers = _join("https://", _phrases(rng, words, rows // 16, ".example/", 2))
    for start in range(0, rows, BATCH):
        ids = np.arange(start, min(start + BATCH, rows))
        count = len(ids)
        # A hit is logged up to a minute after it happened.
        times = START + np.maximum(0, ids * SECONDS // rows - rng.integers(0, 60, count))
        yield pa.record_batch(
            {
                "hit_id": ids,
                "event_time": times.astype("datetime64[us]"),
                "event_date": times.astype("datetime64[D]"),
                **_columns(users.take(_skewed(rng, len(users), count, 2.5))),
                **_columns(pages.take(_skewed(rng, len(pages), count, 6))),
                "referrer": _often_empty(rng, referrers, count, 0.45),
                "search_phrase": _often_empty(rng, phrases, count, 0.87),
                "campaign_id": (rng.integers(1, 40, count) * (rng.random(count) < 0.02)).astype(np.int16),
                "status": rng.choice(STATUSES, count, p=[0.9, 0.07, 0.025, 0.005]),
                "is_refresh": rng.random(count) < 0.07,
                "load_ms": rng.lognormal(6, 0.8, count).astype(np.int32),
                "revenue": pa.array(rng.lognormal(3, 1, count).round(2), mask=rng.random(count) > 0.01),
            }
        )


def _users(rng: np.random.Generator, count: int) -> pa.RecordBatch:
    is_phone = rng.random(count) < 0.3
    models = _join("Phone ", pa.array(_skewed(rng, 150, count, 3)))
    widths = np.where(is_phone, rng.choice([360, 390, 412], count), rng.choice([1366, 1920, 2560], count))
    regions = _skewed(rng, 3_000, count, 4)
    return pa.record_batch(
        {
            "user_id": rng.integers(0, 2**62, count),
            "client_ip": rng.integers(-(2**31), 2**31, count, dtype=np.int32),
            "region_id": regions.astype(np.int32),
            "country": pa.array(COUNTRIES).take(regions % len(COUNTRIES)),
            "browser_id": _skewed(rng, 30, count, 4).astype(np.int16),
            "phone_model": pc.if_else(is_phone, models, ""),
            "screen_width": widths.astype(np.int16),
        }
    )


def _pages(rng: np.random.Generator, words: pa.Array, count: int) -> pa.RecordBatch:
    sites = _skewed(rng, SITES, count, 3)
    section = pa.array(SECTIONS).take(_skewed(rng, len(SECTIONS), count, 2))
    path = _join(section, "/", _phrases(rng, words, count, "-", 3), "?id=", pa.array(np.arange(count)))
    title = _join(pc.utf8_capitalize(_phrases(rng, words, count, " ", 5)), " | ", section)
    return pa.record_batch(
        {
            "site_id": sites.astype(np.int32),
            "url": _join("https://site", pa.array(sites), ".example/", path),
            "title": pc.if_else(rng.random(count) < 0.1, "", title),
        }
    )


def _vocabulary(rng: np.random.Generator) -> pa.Array:
    syllables = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
    words = ["".join(row[: 2 + i % 3]) for i, row in enumerate(rng.choice(syllables, (30_000, 4)))]
    return pa.array([KNOWN_WORDS.get(rank, word) for rank, word in enumerate(words)])


def _phrases(rng: np.random.Generator, words: pa.Array, count: int, separator: str, length: int) -> pa.Array:
    parts = [words.take(_skewed(rng, len(words), count, 4)) for _ in range(length)]
    return pc.binary_join_element_wise(*parts, separator)


def _often_empty(rng: np.random.Generator, texts: pa.Array, count: int, share: float) -> pa.Array:
    return pc.if_else(rng.random(count) < share, "", texts.take(_skewed(rng, len(texts), count, 5)))


def _skewed(rng: np.random.Generator, limit: int, count: int, power: float) -> Numbers:
    """Numbers below `limit`. The higher the power, the more of them are small."""
    return (limit * rng.random(count) ** power).astype(np.int64)


def _join(*parts: str | pa.Array) -> pa.Array:
    texts = [part if isinstance(part, str) else part.cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*texts, "")


def _columns(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))
