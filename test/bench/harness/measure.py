"""Times one query shape on several systems, in interleaved passes."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from . import BenchError, log_info
from .client import Client, PassResult, get_cores
from .database import RecallCache
from .dataset import RecallScorer
from .systems import NO_SEQSCAN, Nnembed, SeqScan, Settings, System
from .workloads import Workload

# The minimum number of interleaved passes, even if they exceed the time budget.
MIN_PASSES = 2


@dataclass(frozen=True)
class TimingConfig:
    """The program built from client.c, and the limits on timing one workload with it."""

    client: Path
    max_passes: int
    budget_seconds: float


@dataclass(frozen=True)
class Result:
    system: System
    target: float | None  # the target recall; None for default settings
    settings: Settings
    recall: float
    queries_per_second: float
    p99_seconds: float
    scan: str
    passes: int

    @property
    def misses_target(self) -> bool:
        return self.target is not None and self.recall < self.target

    @property
    def is_forced(self) -> bool:
        """Whether the planner chose nnembed's index only with sequential scans disabled."""
        return isinstance(self.system, Nnembed) and NO_SEQSCAN.keys() <= self.settings.keys()


class Searcher:
    """A system's connections, which stay open from the warm-up pass to the last timed pass."""

    def __init__(self, client_program: Path, system: System, workload: Workload) -> None:
        self.system = system
        self.statement = workload.format_statement(system)
        self.queries = workload.get_queries(system)
        self.clients = [Client(client_program, core) for core in get_cores()[: workload.client_count]]
        for client_index, client in enumerate(self.clients):
            # Offset each client's queries, or the clients would warm the CPU cache for each other.
            client.load(
                system.sql_type,
                np.roll(self.queries, client_index * len(self.queries) // workload.client_count, 0),
            )
            client.prepare(self.statement)

    def close(self) -> None:
        for client in self.clients:
            client.close()

    def apply_settings(self, settings: Settings) -> None:
        # Discard plans that were cached under other settings.
        set_statements = [f"SET {name} = {value}" for name, value in settings.items()]
        for client in self.clients:
            client.run_sql("; ".join(["RESET ALL", *set_statements, "DISCARD PLANS"]))

    def ensure_index_scan(self, settings: Settings) -> Settings:
        """Return `settings`, with sequential scans disabled only if the planner would choose one."""
        self.apply_settings(settings)
        return (
            settings
            if self.system.find_scan_node(self.clients[0].explain_plan())
            else {**settings, **NO_SEQSCAN}
        )

    def run(self, settings: Settings) -> list[PassResult]:
        """Run all clients concurrently. The first runs the queries in their original order."""
        self.apply_settings(settings)
        self.get_scan_node()
        with ThreadPoolExecutor(len(self.clients)) as threads:
            return list(threads.map(Client.run, self.clients))

    def get_scan_node(self) -> str:
        """Return the prepared statement's current scan node. Raise BenchError if it is unexpected."""
        plan = self.clients[0].explain_plan()
        scan = self.system.find_scan_node(plan)
        if scan is None:
            truncated_plan = "\n".join(line[:120] for line in plan.splitlines())
            raise BenchError(f"unexpected plan for {self.system.label}:\n{truncated_plan}")
        return scan


@dataclass(eq=False)
class Trial:
    """One system under one group of settings, with each client's result in each timed pass."""

    searcher: Searcher
    settings: Settings
    passes: list[list[PassResult]] = field(default_factory=list)
    scans: set[str] = field(default_factory=set)

    def run_timed_pass(self) -> None:
        self.passes.append(self.searcher.run(self.settings))
        self.scans.add(self.searcher.get_scan_node())

    def compute_result(self, target: float | None, scorer: RecallScorer) -> Result:
        return Result(
            self.searcher.system,
            target,
            self.settings,
            recall=scorer.compute_recall(self.passes[-1][0].result_ids),
            queries_per_second=statistics.median(
                sum(1 / statistics.fmean(client_pass.seconds) for client_pass in client_passes)
                for client_passes in self.passes
            ),
            p99_seconds=statistics.median(
                float(np.percentile([client_pass.seconds for client_pass in client_passes], 99))
                for client_passes in self.passes
            ),
            scan=" and ".join(sorted(self.scans)),
            passes=len(self.passes),
        )


def interpolate_result(below: Result, above: Result, target: float) -> Result:
    """Interpolate the speed at exactly the target recall, so that a coarse setting is not penalized."""
    if not below.recall < target <= above.recall:
        return above
    fraction = (target - below.recall) / (above.recall - below.recall)

    def interpolate_value(low: float, high: float) -> float:
        return low + fraction * (high - low)

    settings = {
        name: value
        if value == above.settings[name]
        else f"{interpolate_value(float(value), float(above.settings[name])):.1f}"
        for name, value in below.settings.items()
    }
    return replace(
        above,
        settings=settings,
        recall=target,
        queries_per_second=interpolate_value(below.queries_per_second, above.queries_per_second),
        p99_seconds=interpolate_value(below.p99_seconds, above.p99_seconds),
    )


def plan_trials(
    searcher: Searcher, workload: Workload, scorer: RecallScorer
) -> list[tuple[float | None, list[Trial]]]:
    system = searcher.system
    recall_cache = RecallCache(system.index, searcher.statement, searcher.queries)

    def measure_recall(settings: Settings) -> float:
        key = " ".join(f"{name}={value}" for name, value in settings.items())
        return recall_cache.get_or_measure(
            key, lambda: scorer.compute_recall(searcher.run(settings)[0].result_ids)
        )

    choices: list[tuple[float | None, list[Settings]]] = [
        (target, system.choose_settings(target, measure_recall, is_filtered=workload.filter_modulus > 1))
        for target in ((1.0,) if isinstance(system, SeqScan) else workload.targets)
    ]
    if isinstance(system, Nnembed) and workload.includes_defaults:
        choices.insert(0, (None, [{}]))
    # Targets that resolve to the same settings share a trial.
    trials = {
        repr(settings): Trial(searcher, searcher.ensure_index_scan(settings))
        for _, candidates in choices
        for settings in candidates
    }
    return [(target, [trials[repr(settings)] for settings in candidates]) for target, candidates in choices]


def time_trials(trials: Sequence[Trial], timing: TimingConfig) -> None:
    # Warm up with each system's last trial, which searches most widely and so reads what the others will.
    for trial in {trial.searcher: trial for trial in trials}.values():
        trial.searcher.run(trial.settings)

    start = time.monotonic()
    for pass_count in range(1, timing.max_passes + 1):
        for trial in trials:
            trial.run_timed_pass()
        if (
            pass_count >= MIN_PASSES
            and (time.monotonic() - start) * (pass_count + 1) / pass_count > timing.budget_seconds
        ):
            break


def measure_workload(systems: Sequence[System], workload: Workload, timing: TimingConfig) -> list[Result]:
    """Return a result for each system and target."""
    log_info(f"{systems[0].data.name}: {workload.title}")
    scorer = workload.get_scorer(systems[0].data)
    with ExitStack() as stack:
        searchers = [
            stack.enter_context(closing(Searcher(timing.client, system, workload))) for system in systems
        ]
        groups = [group for searcher in searchers for group in plan_trials(searcher, workload, scorer)]
        time_trials(list(dict.fromkeys(trial for _, group in groups for trial in group)), timing)

    results = []
    for target, group in groups:
        points = [trial.compute_result(target, scorer) for trial in group]
        results.append(points[0] if target is None else interpolate_result(points[0], points[-1], target))
    return results
