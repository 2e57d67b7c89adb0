"""The cache of decoded columns keeps to its size, and to what is read often."""

import lance
import numpy as np
import pyarrow as pa

CACHE_BYTES = 16 << 20


def test_one_big_scan_does_not_flush_the_hot_set(serve, tmp_path):
    sizes = {"hot": CACHE_BYTES // 8 // 4, "big": CACHE_BYTES // 8 * 4}
    for name, rows in sizes.items():
        lance.write_dataset(pa.table({"n": np.arange(rows)}), tmp_path / "lake" / f"{name}.lance")
    config = {"cache": {"decoded_bytes": CACHE_BYTES}, "telemetry": {"metrics_listen": "127.0.0.1:0"}}
    server = serve(tmp_path / "lake", config=config)

    def misses_in_reading(name):
        before = server.metric("cache_misses_total", cache="decoded")
        total = server.flight.get(f"SELECT sum(n) FROM {name}")[0][0].as_py()
        assert total == sizes[name] * (sizes[name] - 1) // 2
        return server.metric("cache_misses_total", cache="decoded") - before

    assert misses_in_reading("hot") > 0
    assert [misses_in_reading("hot") for _ in range(3)] == [0, 0, 0]
    assert misses_in_reading("big") > 0
    assert CACHE_BYTES * 0.9 < server.metric("cache_bytes", cache="decoded") <= CACHE_BYTES
    assert misses_in_reading("hot") == 0
