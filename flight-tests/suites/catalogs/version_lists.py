"""Lets a namespace record other versions than storage holds. Lance's own server just lists storage."""

from typing import Any
from urllib.parse import parse_qsl, urlsplit

from harness.proxy import Forward, Proxy, Request, Response

Entry = dict[str, Any]


def query(request: Request) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(request.target).query))


def page(request: Request, key: str, items: list[Any], size: int) -> Response:
    start = int(query(request).get("page_token") or 0)
    more = {"page_token": str(start + size)} if start + size < len(items) else {}
    return Response.of_json({key: items[start : start + size], **more})


class VersionList:
    """Answers the version calls for one table's main branch from `entries`, which a test may change."""

    def __init__(self, proxy: Proxy, table: str) -> None:
        listed = proxy.forward(Request("POST", f"/v1/table/{table}/version/list", {}, b""))
        self.entries: dict[int, Entry] = {entry["version"]: entry for entry in listed.json()["versions"]}
        self.page_size = 1000
        self.honours_order = True
        on_main = proxy.on("POST", f"/table/{table}/version/(list|describe)", when=_is_for_main)
        on_main.handle(self._answer)

    def keep(self, *versions: int) -> None:
        self.entries = {version: self.entries[version] for version in versions}

    def stamp(self, *times: int | None) -> None:
        for entry, time in zip(self.entries.values(), times, strict=True):
            entry["timestamp_millis"] = time

    def _answer(self, request: Request, _: Forward) -> Response:
        if "/describe" in request.path:
            entry = self.entries.get(request.json()["version"])
            missing = Response.of_json({"error": "no such version", "code": 11}, 404)
            return Response.of_json({"version": entry}) if entry else missing
        asked = query(request)
        entries = list(self.entries.values())
        if self.honours_order:
            entries.sort(key=lambda entry: entry["version"], reverse=asked.get("descending") == "true")
        return page(request, "versions", entries, min(self.page_size, int(asked.get("limit", 1000))))


def _is_for_main(request: Request) -> bool:
    return not (query(request).get("branch") or request.json().get("branch"))
