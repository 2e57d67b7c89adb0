"""An endpoint with OpenAI's embeddings API on loopback. It records requests, and a proxy's rules script it.

with Embeddings() as endpoint:
    endpoint.refuse(429, times=1, retry_after=1)
    endpoint.on().hold()
    endpoint.alter(lambda data: data[::-1])
"""

import base64
import hashlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.proxy import Proxy, Request, Response, Rule

DIMENSION = 8
KEY = "a-key-for-tests"
Model = Callable[[Sequence[str]], NDArray[np.float32]]


def hashed(texts: Sequence[str]) -> NDArray[np.float32]:
    """A model with no sense of meaning: each text seeds a random vector."""
    seeds = (int.from_bytes(hashlib.sha256(text.encode()).digest()) for text in texts)
    return np.array([np.random.default_rng(seed).standard_normal(DIMENSION) for seed in seeds], np.float32)


def texts_of(request: Request) -> list[str]:
    given = request.json()["input"]
    return [given] if isinstance(given, str) else list(given)


class Embeddings(Proxy):
    """Serves `model`, such as `MiniLm()`. A request with `dimensions` gets that much of each vector."""

    def __init__(self, model: Model = hashed) -> None:
        super().__init__("")
        self.url = f"{self.endpoint}/v1"
        self.arrivals: list[float] = []  # of `requests()`, on the monotonic clock
        self._model = model

    def options(self, **keys: Any) -> dict[str, Any]:
        """A table `models.NAME`. A key given as None is left out."""
        keys = {"url": self.url, "model": "its-name", "api_key": KEY, "dimensions": DIMENSION} | keys
        return {name: value for name, value in keys.items() if value is not None}

    def texts(self) -> list[str]:
        """Every text that was asked for, as often as it was."""
        return [text for request in self.requests() for text in texts_of(request)]

    def refuse(
        self, status: int, code: str | None = None, *, retry_after: int | None = None, **rule: Any
    ) -> Rule:
        """Answers with an error. `rule` holds the arguments of `on`."""
        response = _error(status, code)
        if retry_after is not None:
            response.headers["retry-after"] = str(retry_after)
        return self.on(**rule).handle(lambda _request, _forward: response)

    def alter(self, change: Callable[[list[dict[str, Any]]], list[dict[str, Any]]]) -> Rule:
        """Passes each answer's `data`, a list of `index` and `embedding`, through `change`."""
        return self.on().handle(lambda request, _: self._embed(request, change))

    def forward(self, request: Request) -> Response:
        return self._embed(request, list)

    def clear(self) -> None:
        super().clear()
        self.arrivals.clear()

    def _answer(self, request: Request) -> Response | None:
        self.arrivals.append(time.monotonic())
        return super()._answer(request)

    def _embed(self, request: Request, change: Callable[[Any], list[dict[str, Any]]]) -> Response:
        if (request.method, request.path) != ("POST", "/v1/embeddings"):
            return _error(404, "unknown_url")
        body, texts = request.json(), texts_of(request)
        if not texts or not all(texts):
            return _error(400, "empty_input")
        vectors = self._model(texts)[:, : body.get("dimensions")].tolist()
        data = change([{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)])
        if body.get("encoding_format") == "base64":
            for item in data:
                item["embedding"] = base64.b64encode(np.array(item["embedding"], "<f4").tobytes()).decode()
        return Response.of_json({"object": "list", "model": body["model"], "data": data})


def _error(status: int, code: str | None) -> Response:
    error = {"message": f"refused with {status}", "type": code or "error", "param": None, "code": code}
    return Response.of_json({"error": error}, status)
