"""Contenders take turns, so that a drifting machine slows them all alike."""

import statistics
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")


def timed(work: Callable[[*Arguments], T], *arguments: *Arguments) -> tuple[float, T]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def turns(names: Collection[str], rounds: int) -> list[str]:
    """Every name once a round, with another one first each time."""
    order = list(names)
    return [order[(first + i) % len(order)] for first in range(rounds) for i in range(len(order))]


def race(
    contenders: Mapping[str, Callable[[], T]],
    rounds: int,
    check: Callable[[str, T], None],
    warm_up: Collection[str] = ("warm",),
) -> dict[str, float]:
    """Median seconds of one long piece of work. Every result is checked, outside the timing."""
    for name in warm_up:
        contenders[name]()
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for name in turns(contenders, rounds):
        seconds, result = timed(contenders[name])
        samples[name].append(seconds)
        check(name, result)
        del result  # Or the next contender pays for freeing it.
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def race_requests(
    contenders: Mapping[str, Callable[[R], T]], requests: Sequence[R], rounds: int
) -> tuple[dict[str, float], dict[str, list[T]]]:
    """Median seconds of one short request, after a first pass over all; and the last answers."""
    answers = {name: [call(request) for request in requests] for name, call in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for name in turns(contenders, rounds):
        call = contenders[name]
        for i, request in enumerate(requests):
            seconds, answers[name][i] = timed(call, request)
            samples[name].append(seconds)
    return {name: statistics.median(seconds) for name, seconds in samples.items()}, answers
