"""Plays a target's cases, each job in a temporary folder with a server of its own."""

import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

from tools.fuzz.report import ANSWERED, DROPPED, Finding, Report, shortened
from tools.fuzz.rig import Rig, Target, Unconfined
from tools.fuzz.targets import TARGETS


@dataclass(frozen=True)
class Plan:
    target: str
    seed: int
    numbers: range
    seconds: float | None = None
    timeout: int = 2


def play(plan: Plan, rig: Rig, target: Target) -> Report:
    report = Report(plan.target)
    started = time.monotonic()
    for number in plan.numbers:
        if plan.seconds is not None and time.monotonic() - started > plan.seconds:
            break
        case = target.case(random.Random(f"{plan.target} {plan.seed} {number}"))
        try:
            reply = case.play()
            outcome = ANSWERED if reply.status == "OK" else reply.name or reply.status
        except Unconfined:
            outcome = DROPPED
        report.outcomes[outcome] += 1
        for cause, detail in rig.inspect().items():
            replay = f"python -m tools.fuzz {plan.target} --seed {plan.seed} --first {number} --cases 1"
            report.add(Finding(cause, detail, outcome, shortened(case.shown), replay))
    report.seconds = time.monotonic() - started
    return report


def run_job(plan: Plan) -> Report:
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder, Rig(Path(folder), plan.timeout) as rig:
        return play(plan, rig, TARGETS[plan.target](rig))


def run_jobs(plan: Plan, count: int) -> Report:
    if count == 1:
        return run_job(plan)
    plans = [replace(plan, numbers=plan.numbers[job::count]) for job in range(count)]
    report = Report(plan.target)
    with ProcessPoolExecutor(count, get_context("spawn")) as pool:
        for part in pool.map(run_job, plans):
            report.merge(part)
    return report
