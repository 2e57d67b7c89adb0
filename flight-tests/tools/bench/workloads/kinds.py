"""What each kind of vector index costs, and what a search with every default finds in it."""

from functools import partial
from pathlib import Path

import lance

from tools.bench import actions, data, prose
from tools.bench.actions import CREATE, RECALL, TENTH
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.timing import race_requests, timed

KINDS = ["IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_FLAT", "IVF_HNSW_SQ"]
PYLANCE = "pylance's IVF_PQ"


def kinds(stage: Stage, report: Report) -> None:
    """Kinds of vector index, on clustered vectors and on real embeddings."""
    _compare(stage, report, "Clustered", data.docs_warehouse(stage.scale / 4))
    _compare(stage, report, "MiniLM", prose.warehouse())


def _compare(stage: Stage, report: Report, title: str, source: Path) -> None:
    clients, builds, sizes = {}, {}, {}
    for kind in [*KINDS, PYLANCE]:
        docs = stage.folder() / "docs.lance"
        data.link_copy(source / "docs.lance", docs)
        server = stage.warm(docs.parent)
        if kind == PYLANCE:
            builds[kind] = timed(_build_with_pylance, docs)[0]
        else:
            builds[kind] = timed(server.sql.execute, f'{CREATE} PROPERTIES ("index_type"="{kind}")')[0]
        sizes[kind] = _index_bytes(docs)
        clients[kind] = partial(actions.found, stage.client(server.uri))
    report.row(f"{title}: build", builds)
    report.row(f"{title}: size", sizes, "bytes")

    queries = data.vector_queries(source)[0]
    for label, arguments in ((f"{title}: top 10", {}), (f"{title}: of a tenth", {"filter": TENTH})):
        seconds, answers = race_requests(clients, actions.vector_actions(queries, **arguments), stage.rounds)
        nearest = actions.true_nearest(source / "docs.lance", queries, arguments.get("filter"))
        recalls = {kind: actions.recall(nearest, got) for kind, got in answers.items()}
        report.row(label, seconds)
        report.row(f"{label}, recall", recalls, "share")
        for kind, value in recalls.items():
            report.check(value >= RECALL, f"{label}: {kind} has a recall of {value:.3f}")


def _build_with_pylance(docs: Path) -> None:
    """pylance must be told the number of sub-vectors. It gets as many as our own PQ has."""
    parts = data.DIMENSION // 16
    lance.dataset(docs).create_index(
        "vector", "IVF_PQ", name="vector_idx", replace=True, num_sub_vectors=parts
    )


def _index_bytes(docs: Path) -> int:
    [index] = [index for index in lance.dataset(docs).describe_indices() if index.name == "vector_idx"]
    folders = [docs / "_indices" / segment.uuid for segment in index.segments]
    return sum(file.stat().st_size for folder in folders for file in folder.iterdir())
