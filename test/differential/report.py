"""Reproductions of failures, and the coverage report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from case import Case
from database import Row, ServerCrashError, ServerError
from grammar import PRODUCTION_FEATURES
from oracles import MismatchError
from plans import PLAN_FEATURES
from runner import Outcome, Runner
from schema import ROLE, Table

MAX_PRINTED_ROWS = 30

# The least fraction of queries with each property. Each is at most two thirds of what the generator reaches.
MIN_FRACTIONS = {
    "custom scan": 0.2,
    "index scan": 0.03,
    "Gather over custom scan": 0.008,
    "result has rows": 0.5,
    "equal rows at recall 1": 0.3,
    "other rows, in superset below recall 1": 0.02,
    "volatile call counts": 0.01,
}
# A shorter run can miss a rare feature by chance.
MIN_QUERIES_FOR_COVERAGE = 1500


def summarize_error(outcome: Outcome) -> str:
    if isinstance(outcome.error, MismatchError):
        return str(outcome.error).partition(":")[0]
    message = (
        "server crash" if isinstance(outcome.error, ServerCrashError) else str(outcome.error).splitlines()[0]
    )
    return message if outcome.recall else f"without the index: {message}"


def format_comment(lines: Iterable[str]) -> list[str]:
    return [f"-- {line}" for line in lines]


def format_rows(title: str, rows: Sequence[Row]) -> list[str]:
    return format_comment([f"{title}, {len(rows)} rows:", *(f"  {row}" for row in rows[:MAX_PRINTED_ROWS])])


def get_plan_text(runner: Runner, case: Case, recall: str) -> list[str]:
    try:
        rows = runner.indexed.execute([*case.build_preamble(recall), f"EXPLAIN (COSTS OFF) {case.command}"])
        runner.indexed.roll_back()
    except ServerError as error:
        runner.reset_connections()
        return [f"EXPLAIN failed: {str(error).splitlines()[0]}"]
    return [row[0] for row in rows]


def is_server_fault(runner: Runner, case: Case) -> bool:
    """Returns whether the case also fails with its settings in the database that has no nnembed index."""
    unindexed_case = replace(case, context=replace(case.context, index_commands=[]))
    return Runner(runner.reference, runner.reference).run_case([unindexed_case]).error is not None


def format_failure(runner: Runner, seed: int, outcome: Outcome) -> str:
    """Returns a script that reproduces the failure in a database that setup.sql has filled."""
    case = outcome.case
    replay = f"make test SUITES=differential SEED={seed} FIRST_QUERY={case.number} QUERIES=1"
    lines = format_comment([f"FAILED query {case.number}: {summarize_error(outcome)}", f"Replay: {replay}"])
    lines += format_comment(str(outcome.error).splitlines())
    if is_server_fault(runner, case):
        lines.append("-- It also fails without nnembed indexes, so PostgreSQL or the generator is at fault.")
    if outcome.recall:
        passes = case.build_passes()
        commands = case.build_preamble(outcome.recall) + [command for group in passes for command in group]
    else:
        commands = case.build_reference_commands()
    lines += [f"{command};" for command in (f"SET ROLE {ROLE}", *commands, "ROLLBACK")]
    if outcome.recall:
        lines += format_comment(get_plan_text(runner, case, outcome.recall))
    if isinstance(outcome.error, MismatchError):
        lines += format_rows("Expected", outcome.error.expected) + format_rows("Actual", outcome.error.actual)
    return "\n".join(lines) + "\n"


@dataclass
class Coverage:
    query_count: int = 0
    # For each feature, the number of queries under "queries" and under each plan feature.
    features: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    totals: Counter[str] = field(default_factory=Counter)
    failures: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add_outcome(self, outcome: Outcome) -> None:
        self.query_count += 1
        self.totals.update(outcome.plan_features | outcome.checks)
        for feature in outcome.case.features:
            self.features[feature].update(["queries", *outcome.plan_features])
        if outcome.error:
            self.failures[summarize_error(outcome)].append(outcome.case.number)

    def format_report(self) -> str:
        columns = ("queries", *PLAN_FEATURES)
        lines = [f"{'feature':30}  {'  '.join(columns)}"]
        for feature, counts in sorted(self.features.items()):
            lines.append(f"{feature:30}  {'  '.join(f'{counts[name]:{len(name)}}' for name in columns)}")
        lines += ["", *(f"{count:7} queries: {name}" for name, count in sorted(self.totals.items()))]
        for summary, numbers in self.failures.items():
            lines.append(f"{len(numbers):7} FAILED: {summary} (queries {', '.join(map(str, numbers[:8]))})")
        return "\n".join(lines)

    def find_gaps(self, tables: Sequence[Table]) -> list[str]:
        """Returns the reasons why the run has tested too little."""
        if self.query_count < MIN_QUERIES_FOR_COVERAGE:
            return []
        expected_features = PRODUCTION_FEATURES | {table.feature for table in tables}
        return [
            f'no query has the feature "{name}"' for name in sorted(expected_features - set(self.features))
        ] + [
            f'{self.totals[name]} queries have "{name}", expected at least {fraction:.1%}'
            for name, fraction in MIN_FRACTIONS.items()
            if self.totals[name] < fraction * self.query_count
        ]
