"""Runs one case on both databases and applies the oracles."""

from dataclasses import dataclass, field

import oracles
from case import Case
from database import Database, Row, ServerError
from model import Stability
from plans import (
    Node,
    can_analyze,
    count_gather_loops,
    get_max_call_count,
    get_plan_features,
    has_search_in_worker,
    may_rescan_gather,
    parse_plan,
)

ANALYZE_OPTIONS = "ANALYZE, COSTS OFF, TIMING OFF"
MAX_GATHER_LOOPS = 12


@dataclass
class Outcome:
    case: Case  # With the settings under which it ran.
    plan: Node = field(default_factory=dict)
    plan_features: set[str] = field(default_factory=set)
    # The oracles that applied.
    checks: set[str] = field(default_factory=set)
    error: ServerError | oracles.MismatchError | None = None
    # The recall of the last run on the indexed database, or None if the reference was running.
    recall: str | None = None


@dataclass(frozen=True)
class Runner:
    indexed: Database
    reference: Database

    def run_case(self, candidates: list[Case]) -> Outcome:
        outcome = Outcome(candidates[0])
        self.indexed.notices.clear()
        try:
            expected = self.query_reference(outcome.case.build_reference_commands())
            self.choose_case(candidates, outcome)
            self.compare_results(outcome.case, expected, outcome)
        except (ServerError, oracles.MismatchError) as error:
            outcome.error = error
            self.reset_connections()
        return outcome

    def reset_connections(self) -> None:
        """After a failure, a connection may be in an aborted transaction or lost to a crash."""
        self.indexed.close()
        self.reference.close()

    def query_reference(self, commands: list[str]) -> list[Row]:
        rows = self.reference.execute(commands)
        self.reference.roll_back()
        return rows

    def choose_case(self, candidates: list[Case], outcome: Outcome) -> None:
        """Takes the first candidate whose plan uses the index: under a Gather, if its settings favor one."""
        choices = []
        for case in candidates:
            outcome.case, outcome.recall = case, case.recall
            plan = self.explain_case(case, case.recall)
            features = get_plan_features(plan)
            choices.append((case, plan, features))
            if has_search_in_worker(features) if case.is_parallel else features:
                break
        case, outcome.plan, outcome.plan_features = max(
            choices, key=lambda choice: (has_search_in_worker(choice[2]), bool(choice[2]))
        )
        # Workers start slowly, so they are only for a plan that searches in them and seldom starts them.
        outcome.case = case.disable_workers()
        if has_search_in_worker(outcome.plan_features) and self.has_few_gather_loops(outcome):
            outcome.case = case
            outcome.checks.add("parallel workers")

    def has_few_gather_loops(self, outcome: Outcome) -> bool:
        if not may_rescan_gather(outcome.plan):
            return True
        if not can_analyze(outcome.plan):
            return False
        plan = self.explain_case(outcome.case, outcome.case.recall, ANALYZE_OPTIONS)
        return count_gather_loops(plan) <= MAX_GATHER_LOOPS

    def compare_results(self, case: Case, expected: list[Row], outcome: Outcome) -> None:
        if expected:
            outcome.checks.add("result has rows")
        # A function that is not inlined has a plan of its own, which EXPLAIN does not show.
        may_use_index = outcome.plan_features or case.context.setup_commands
        for recall in (case.recall, "1") if may_use_index else ("1",):
            outcome.recall = recall
            level = Stability.AT_RECALL_1 if recall == "1" else Stability.ALWAYS
            for actual in self.execute_case(case, recall):
                self.check_rows(case, level, expected, actual, outcome)
        oracles.check_no_warnings(self.indexed.notices)
        if "recorded_qual" in case.features and outcome.plan_features and can_analyze(outcome.plan):
            outcome.recall = case.recall
            self.check_volatile_calls(case, outcome)

    def explain_case(self, case: Case, recall: str, options: str = "COSTS OFF") -> Node:
        rows = self.indexed.execute(
            [
                *case.build_preamble(recall),
                "SET LOCAL client_min_messages = notice",
                f"EXPLAIN ({options}, FORMAT JSON) {case.command}",
            ]
        )
        self.indexed.roll_back()
        return parse_plan(rows[0][0])

    def execute_case(self, case: Case, recall: str) -> list[list[Row]]:
        """Returns the rows of each pass."""
        results = []
        preamble = case.build_preamble(recall)
        for commands in case.build_passes():
            rows: list[Row] = []
            for command in commands:
                fetched_rows = self.indexed.execute([*preamble, command])
                rows += reversed(fetched_rows) if command.startswith("FETCH BACKWARD") else fetched_rows
                preamble = []
            results.append(rows)
        self.indexed.roll_back()
        return results

    def check_rows(
        self, case: Case, level: Stability, expected: list[Row], actual: list[Row], outcome: Outcome
    ) -> None:
        relation, sampling = case.statement.relation, case.statement.sampling
        suffix = "at recall 1" if level == Stability.AT_RECALL_1 else "below recall 1"
        if sampling:
            outcome.checks.add(f"sampled count {suffix}")
            oracles.check_sampled_count(sampling, expected[0][0], actual)
            expected = []
        elif relation.row_stability >= level:
            outcome.checks.add(f"{'equal rows' if relation.stability >= level else 'equal count'} {suffix}")
            oracles.check_equal_rows(relation, level, expected, actual)
        if keys := oracles.get_visible_keys(relation):
            outcome.checks.add(f"order {suffix}")
            oracles.check_order(keys, actual)
        if relation.stability >= level or oracles.is_subset(actual, expected):
            return
        if case.context.superset_stability < level:
            outcome.checks.add(f"other rows, no superset {suffix}")
            return
        outcome.checks.add(f"other rows, in superset {suffix}")
        recall, outcome.recall = outcome.recall, None
        superset = self.query_reference(case.build_superset_commands(level, {row[0] for row in actual}))
        outcome.recall = recall
        oracles.check_membership(superset, actual)

    def check_volatile_calls(self, case: Case, outcome: Outcome) -> None:
        self.indexed.notices.clear()
        max_call_count = get_max_call_count(self.explain_case(case, case.recall, ANALYZE_OPTIONS))
        if max_call_count is not None:
            outcome.checks.add("volatile call counts")
            oracles.check_call_counts(list(self.indexed.notices), max_call_count)
