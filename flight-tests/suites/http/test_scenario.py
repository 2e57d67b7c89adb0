"""Each step of the scenario gives through lancegate what it gives on embedded `lancedb`."""

from contextlib import closing
from functools import cache

import pytest

from suites.http.clients import Asynchronous, Synchronous
from suites.http.outcomes import Failed, align
from suites.http.scenario import CHAPTERS, Fails, play
from suites.http.wire import HTTP, settings

CLIENTS = {"sync": Synchronous, "async": Asynchronous}
STEPS = [(chapter, step) for chapter, steps in CHAPTERS.items() for step in steps]

pytestmark = pytest.mark.filterwarnings("ignore:table_names:DeprecationWarning")


@pytest.fixture(scope="module")
def played(serve_module, tmp_path_factory):
    """Plays a chapter on both sides when its first step is asked for, each time in an empty catalog."""
    names = [f"{client}_{chapter}" for client in CLIENTS for chapter in CHAPTERS]
    catalogs = {name: {"warehouse": tmp_path_factory.mktemp(name)} for name in names}
    server = serve_module(config=HTTP | {"catalogs": catalogs})

    @cache
    def both(client, chapter):
        with (
            closing(CLIENTS[client](str(tmp_path_factory.mktemp("embedded")))) as embedded,
            closing(CLIENTS[client](f"db://{client}_{chapter}", **settings(server))) as served,
        ):
            return play(chapter, embedded), play(chapter, served)

    return both


@pytest.mark.parametrize(("chapter", "step"), STEPS)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_step(played, client, chapter, step):
    embedded, served = (outcomes[step] for outcomes in played(client, chapter))
    if isinstance(meant := CHAPTERS[chapter][step], Fails):
        assert embedded == Failed(meant.kind)
    else:
        assert not isinstance(embedded, Failed), embedded
    assert align(served, embedded) == embedded
