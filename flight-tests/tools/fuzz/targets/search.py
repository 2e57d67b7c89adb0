"""Mutants of the bodies of the three search actions, as JSON and as protobuf."""

import json
from collections.abc import Callable
from random import Random

from harness.corpus import WORDS, points
from harness.rpc import action
from suites.search.asking import HYBRID, QUERY, TEXT, VECTOR, request
from tools.fuzz import messages, statements, values
from tools.fuzz.rig import Case, Rig
from tools.fuzz.tokens import Mutator

KINDS = {VECTOR: "VectorSearchRequest", TEXT: "FullTextSearchRequest", HYBRID: "HybridSearchRequest"}
FILTERS = ["id > 2 AND kind IN (1, 3)", "array_has(labels, 'oak') OR body LIKE 'elm%'", "abs(id - 9) < 5"]
SEEDS = [
    (VECTOR, request("docs", query_vector=QUERY, top_k=5, offset=1, nprobes=1, refine_factor=2, ef=30)),
    (VECTOR, request("docs", query_vector=QUERY, filter=FILTERS[0], prefilter=False, columns=["id", "body"])),
    (
        VECTOR,
        request("docs", query_vectors=points(3, 5), distance_lower_bound=1.0, distance_upper_bound=40.0),
    ),
    (VECTOR, request("docs", query_vector=QUERY, metric="cosine", use_index=False, tag="v1")),
    (VECTOR, request("vectors", column="bits", query_vector=points(1, 6, "uint8")[0], metric="hamming")),
    (VECTOR, request("vectors", column="half", query_vector=QUERY, metric="dot", version=1)),
    (VECTOR, request("vectors", column="multi", query_matrix=points(2, 7), top_k=3)),
    (TEXT, request("docs", query="oak elm", operator="and", top_k=5, offset=2, filter=FILTERS[1])),
    (TEXT, request("docs", query="oak elm", query_type="phrase", slop=1, column="body", columns=["id"])),
    (TEXT, request("docs", query="mapel", max_fuzzy_distance=2, coverage_mode="index_only")),
    (HYBRID, request("docs", query="oak", query_vector=QUERY, rrf_k=60, top_k=5, filter=FILTERS[2])),
    (HYBRID, request("docs", query="birch", query_vector=QUERY, text_column="body", vector_column="vec")),
]


def _one_of(words: str) -> Callable[[Random, str], str]:
    return lambda rng, _: rng.choice(words.split())


def _json(body: messages.Message) -> bytes:
    """JSON gives the query of a multi-vector column as `query_vector`."""
    return json.dumps({key.replace("query_matrix", "query_vector"): body[key] for key in body}).encode()


class Searches:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._mutator = Mutator([*FILTERS, *statements.READS])
        column = _one_of("id body labels vec bits half multi _rowid")
        self._special: messages.Special = {
            "filter": lambda rng, old: self._mutator.mutate(rng, old or rng.choice(FILTERS)),
            "query": lambda rng, _: values.text(rng, " ".join(rng.choices(WORDS, k=rng.randint(1, 9)))),
            "columns": lambda rng, old: [*filter(None, old), column(rng, "")],
            "metric": _one_of("l2 cosine dot hamming"),
            "query_type": _one_of("match phrase"),
            "operator": _one_of("and or"),
            "coverage_mode": _one_of("full strict index_only"),
            "timestamp": lambda rng, _: values.text(rng, "2200-01-01 00:00:00"),
            **dict.fromkeys(["column", "text_column", "vector_column"], column),
        }

    def case(self, rng: Random) -> Case:
        name, seed = rng.choice(SEEDS)
        mutant, notes = messages.mutate(rng, KINDS[name], seed, self._special)
        form, luck = rng.choice(["JSON", "protobuf"]), rng.random()
        body = _json(mutant) if form == "JSON" else messages.write(KINDS[name], mutant)
        if luck < 0.1:
            body = values.raw(rng, body)
            notes = repr(body)
        elif luck < 0.15 and form == "JSON":
            # Its tokens are close enough to SQL's, and this nests and repeats them.
            notes = self._mutator.mutate(rng, body.decode())
            body = notes.encode()
        shown = f"{name} as {form}, seed {SEEDS.index((name, seed))}: {notes}"
        return Case(shown, lambda: self._rig.call("DoAction", action(name, body)))
