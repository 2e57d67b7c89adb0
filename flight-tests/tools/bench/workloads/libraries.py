"""Search through Flight with every default, against libraries in the client's process. All return ids."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import lance
import numpy as np
import pyarrow as pa
import tantivy
from pyarrow import flight

from harness.flight_sql import encode
from tools.bench import actions, data
from tools.bench.actions import CREATE, RECALL, TENTH, Ids, Vectors
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.timing import race, race_requests

OURS = "lancegate"
PROBES = 16
REFINE = 10
BATCH = 1_000
APPENDS = 1_000
Ask = Callable[[int], Ids]  # answers the query of that number


def libraries(stage: Stage, report: Report) -> None:
    """Search with every default, against FAISS and Tantivy."""
    source = data.docs_warehouse(stage.scale)
    docs = stage.folder() / "docs.lance"
    data.link_copy(source / "docs.lance", docs)
    server = stage.warm(docs.parent)
    server.sql.execute(CREATE)
    client = stage.client(server.uri)
    peer = faiss.read_index(str(data.cached("faiss", stage.scale, _write_faiss) / "index"))
    queries = data.vector_queries(source)[0]

    _single(stage, report, client, peer, docs, queries)
    _batch(stage, report, client, peer, docs)
    _text(stage, report, client)
    _appended(stage, report, client, docs, queries)


def _single(
    stage: Stage, report: Report, client: flight.FlightClient, peer: Any, docs: Path, queries: Vectors
) -> None:
    # FAISS is handed the rows that pass, as a bitmap made before the clock starts.
    kept = np.isin(np.arange(peer.ntotal), actions.stored(docs, TENTH)[0])
    bitmap = np.packbits(kept, bitorder="little")
    selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))

    for label, arguments, selection, limit in (
        ("Vector top 10", {}, {}, 2),
        ("With a filter that keeps a tenth", {"filter": TENTH}, {"sel": selector}, 1),
    ):
        contenders: dict[str, Ask] = {
            OURS: _asking(client, actions.vector_actions(queries, **arguments)),
            "FAISS": partial(_faiss_one, peer, _tuning(**selection), queries),
        }
        seconds, answers = race_requests(contenders, range(len(queries)), stage.rounds)
        report.row(label, seconds)
        report.ratio(label, seconds, OURS, "FAISS", limit)
        nearest = actions.true_nearest(docs, queries, arguments.get("filter"))
        _recall(report, label, {name: actions.recall(nearest, got) for name, got in answers.items()})


def _batch(stage: Stage, report: Report, client: flight.FlightClient, peer: Any, docs: Path) -> None:
    label, tuning = f"A batch of {BATCH:,}", _tuning()
    queries = data.more_vectors(stage.scale, BATCH, seed=5)
    nearest = actions.true_nearest(docs, queries)
    message = encode({1: "docs", 10: "id", 13: [{1: query.astype("<f8").tobytes()} for query in queries]})
    as_json = actions.action("vector_search", query_vectors=queries.tolist())
    contenders: dict[str, Callable[[], Ids]] = {
        OURS: partial(actions.found, client, flight.Action("vector_search", message)),
        f"{OURS}, as JSON": partial(actions.found, client, as_json),
        "FAISS": lambda: peer.search(queries, 10, params=tuning)[1],
    }
    recalls: dict[str, float] = {}

    def check(name: str, ids: Ids) -> None:
        recalls[name] = min(recalls.get(name, 1), actions.recall(nearest, ids.reshape(BATCH, 10)))

    seconds = race(contenders, stage.rounds, check, warm_up=contenders)
    report.row(label, seconds)
    report.ratio(label, seconds, OURS, "FAISS", 1.5)
    _recall(report, label, recalls)


def _text(stage: Stage, report: Report, client: flight.FlightClient) -> None:
    label, queries = "Text top 10, two words", data.text_queries()
    index = tantivy.Index.open(str(data.cached("tantivy", stage.scale, _write_tantivy)))
    searcher = index.searcher()

    def peer(number: int) -> Ids:
        hits = searcher.search(index.parse_query(queries[number], ["body"]), 10, count=False).hits
        return np.array(searcher.fast_field_values("id", [address for _, address in hits]))

    ours = _asking(client, [actions.action("full_text_search", query=words) for words in queries])
    seconds, answers = race_requests({OURS: ours, "Tantivy": peer}, range(len(queries)), stage.rounds)
    report.row(label, seconds)
    report.ratio(label, seconds, OURS, "Tantivy", 4)

    # Every row has as many words, so many tie, and each contender chooses among those.
    docs = lance.dataset(data.docs_warehouse(stage.scale) / "docs.lance")
    for words, *found in zip(queries, *answers.values(), strict=True):
        matches = docs.to_table(["id", "_score"], full_text_query=words).to_pydict()
        scores = dict(zip(matches["id"], matches["_score"], strict=True))
        best = sorted(scores.values())[-10:]
        for name, ids in zip(answers, found, strict=True):
            got = sorted(scores.get(id, 0) for id in set(ids))
            right = len(got) == len(best) and np.allclose(got, best, rtol=1e-3)
            report.check(right, f"{label}: {name} did not find the best rows")


def _appended(
    stage: Stage, report: Report, client: flight.FlightClient, docs: Path, queries: Vectors
) -> None:
    """The appends go to a copy, so that before and after can take turns."""
    label, grown = f"After {APPENDS:,} appends of one row", stage.folder() / "docs.lance"
    data.link_copy(docs, grown)
    server = stage.warm(grown.parent)
    original = lance.dataset(docs)
    vectors, first = data.more_vectors(stage.scale, APPENDS, seed=6), original.count_rows()
    rows = original.to_table(["rank", "body"], limit=APPENDS).add_column(
        0, "id", [first + np.arange(APPENDS)]
    )
    rows = rows.append_column("vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), data.DIMENSION))
    for at in range(APPENDS):
        server.sql.ingest("docs", rows.slice(at, 1), "append")

    searches, after = actions.vector_actions(queries), stage.client(server.uri)
    contenders = {OURS: _asking(after, searches), "before": _asking(client, searches)}
    seconds, answers = race_requests(contenders, range(len(queries)), stage.rounds)
    report.row(label, seconds)
    report.ratio(label, seconds, OURS, "before", 2)
    _recall(report, label, {OURS: actions.recall(actions.true_nearest(grown, queries), answers[OURS])})
    # The new rows are too few to move the recall.
    own = [actions.found(after, search)[0] for search in actions.vector_actions(vectors[::50])]
    report.check(own == list(range(first, first + APPENDS, 50)), f"{label}: a new row was not found")


def _asking(client: flight.FlightClient, searches: Sequence[flight.Action]) -> Ask:
    return lambda number: actions.found(client, searches[number])


def _recall(report: Report, label: str, recalls: Mapping[str, float]) -> None:
    report.row(f"{label}: recall", recalls, "share")
    for name, value in recalls.items():
        report.check(name == "FAISS" or value >= RECALL, f"{label}: {name} has a recall of {value:.3f}")


def _tuning(**selection: Any) -> Any:
    probing = faiss.SearchParametersIVF(**{"nprobe": PROBES} | selection)
    return faiss.IndexRefineSearchParameters(**{"k_factor": REFINE, "base_index_params": probing})


def _faiss_one(peer: Any, tuning: Any, queries: Vectors, number: int) -> Ids:
    return np.asarray(peer.search(queries[number : number + 1], 10, params=tuning)[1][0])


def _write_faiss(folder: Path, scale: float) -> None:
    """A row's id is its position."""
    vectors = actions.stored(data.docs_warehouse(scale) / "docs.lance")[1]
    index = faiss.index_factory(data.DIMENSION, f"IVF{data.partitions(scale)},PQ192x4fs,RFlat")
    index.train(vectors)
    index.add(vectors)
    faiss.write_index(index, str(folder / "index"))


def _write_tantivy(folder: Path, scale: float) -> None:
    schema = tantivy.SchemaBuilder()
    schema.add_integer_field("id", fast=True)
    schema.add_text_field("body")
    writer = tantivy.Index(schema.build(), str(folder)).writer(heap_size=1_000_000_000, num_threads=1)
    for row in lance.dataset(data.docs_warehouse(scale) / "docs.lance").to_table(["id", "body"]).to_pylist():
        writer.add_document(tantivy.Document(**row))
    writer.commit()
    writer.wait_merging_threads()
