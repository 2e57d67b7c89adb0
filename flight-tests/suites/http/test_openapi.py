"""docs/openapi.yaml is valid, its examples run, and it lists all that is served of the specification."""

import re
from pathlib import Path

import lance
import lance_namespace_urllib3_client.api
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from suites.http.routes import DOCUMENT, ROUTES, TABLE_ROUTES
from suites.http.wire import JSON_ROWS, REPEATED, call
from suites.security import world


def check(value, schema):
    Draft202012Validator(schema | {"components": DOCUMENT["components"]}).validate(value)


def specified():
    """The methods and paths of the namespace specification, from its generated client."""
    files = Path(lance_namespace_urllib3_client.api.__file__).parent.glob("*.py")
    pattern = r"method='(\w+)',\s+resource_path='(.*?)'"
    return sorted({found for file in files for found in re.findall(pattern, file.read_text())})


def test_the_document_is_valid():
    validate(DOCUMENT)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_an_example_gets_the_documented_reply(server, warehouse, route):
    name = re.sub(r"\W", "_", str(route))
    if not route.is_on_a_table:
        server.sql.execute(f"CREATE DATABASE {name}")
    elif str(route) == "table/rename":
        world.copy_table(warehouse, name)
    else:
        lance.dataset(world.copy_table(warehouse, name)).create_branch("dev")
    if request := route.operation.get("requestBody", {}).get("content", {}).get("application/json"):
        check(request["example"], request["schema"])

    reply = route.send(server, name)
    assert reply.status == 200, reply.body
    if content := route.operation["responses"]["200"].get("content"):
        assert reply.headers["content-type"] == next(iter(content))
        if len(content) > 1:
            reply = route.send(server, name, headers=JSON_ROWS)
        check(reply.json(), content["application/json"]["schema"])


def test_errors_have_the_documented_form(server):
    schema = DOCUMENT["components"]["responses"]["error"]["content"]["application/json"]["schema"]
    for route in TABLE_ROUTES:
        check(route.send(server, "nowhere$ghost").json(), schema)


def test_the_rest_of_the_specification_is_refused_for_good(server):
    served = {(route.method.upper(), route.path.replace("{index}", "{index_name}")) for route in ROUTES}
    others = [route for route in specified() if route not in served]
    assert len(others) > 5
    replies = {
        path: call(server, re.sub(r"\{\w+\}", "notes", path), {}, method=method) for method, path in others
    }
    # A client takes 404 for a missing table.
    assert {
        path: reply
        for path, reply in replies.items()
        if reply.status in {200, 404, *REPEATED} or reply.json()["code"] != 0
    } == {}
