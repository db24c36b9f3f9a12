"""One test case, and the commands that run it."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from random import Random

from grammar import Context, Statement
from model import INTEGER, Stability, render_actual, render_superset
from planner_settings import CANDIDATE_COUNT, RECALLS, choose_settings
from schema import Table
from statements import derive_statement

MAX_SEARCHES = 2000


@dataclass(frozen=True)
class Case:
    number: int
    context: Context
    statement: Statement
    settings: dict[str, str]
    recall: str  # Of the approximate run.
    fetch_count: int  # The rows of a cursor's first FETCH.

    @property
    def sql(self) -> str:
        return render_actual(self.statement.relation.sql)

    @property
    def is_parallel(self) -> bool:
        return "parallel_setup_cost" in self.settings

    @property
    def features(self) -> set[str]:
        is_generic = self.context.allows_parameters and "plan_cache_mode" in self.settings
        return self.context.features | ({"generic_plan"} if is_generic else set())

    @property
    def command(self) -> str:
        """The statement in the form that EXPLAIN takes, after build_preamble()."""
        if self.statement.cursor_options:
            return f"DECLARE test_cursor {self.statement.cursor_options} FOR {self.sql}"
        if self.context.allows_parameters:
            values = ", ".join(parameter.sql for parameter in self.context.parameters)
            return f"EXECUTE test_statement({values})" if values else "EXECUTE test_statement"
        return self.sql

    def disable_workers(self) -> "Case":
        """Returns a case with the same plans, of which the leader runs every part."""
        return replace(self, settings=self.settings | {"max_parallel_workers": "0"})

    def build_preamble(self, recall: str) -> list[str]:
        commands = ["BEGIN", *(f"SET LOCAL {name} = {value}" for name, value in self.settings.items())]
        commands.append(f"SET LOCAL nnembed.recall = {recall}")
        if self.statement.sampling:
            commands.append("SELECT setseed(0.5)")
        commands += self.context.setup_commands + self.context.index_commands
        if self.context.allows_parameters:
            types = ", ".join(parameter.type for parameter in self.context.parameters)
            commands.append(f"PREPARE test_statement{f'({types})' if types else ''} AS {self.sql}")
        return commands

    def build_passes(self) -> list[list[str]]:
        """Returns lists of commands. The rows of each list, concatenated, are the statement's whole result.

        FETCH BACKWARD returns them in reverse.
        """
        options = self.statement.cursor_options
        if not options:
            return [[self.command, *filter(None, [self.statement.result_query])]]
        commit = ["COMMIT", "BEGIN"] if "HOLD" in options else []
        passes = [[self.command, f"FETCH {self.fetch_count} test_cursor", *commit, "FETCH ALL test_cursor"]]
        if options.startswith("SCROLL"):
            passes.append(["FETCH BACKWARD ALL test_cursor"])
            passes.append(["MOVE 2 test_cursor", "MOVE ABSOLUTE 0 test_cursor", "FETCH ALL test_cursor"])
        return passes

    def bind_parameters(self, sql: str) -> str:
        def render_parameter(match: re.Match[str]) -> str:
            parameter = self.context.parameters[int(match[1]) - 1]
            return f"(({parameter.sql})::{parameter.type})"

        return re.sub(r"\$(\d+)", render_parameter, sql)

    def build_reference_commands(self) -> list[str]:
        """Returns a plain statement, with no cursor, parameter or setting, after its setup commands."""
        sampling = self.statement.sampling
        return [
            "BEGIN",
            *self.context.setup_commands,
            self.bind_parameters(sampling.count_query if sampling else self.sql),
            *filter(None, [self.statement.result_query]),
        ]

    def build_superset_commands(self, level: Stability, first_values: Collection[object]) -> list[str]:
        """The last command returns at least the superset's rows whose first column is in first_values."""
        relation = self.statement.relation
        sql = self.bind_parameters(render_superset(relation.sql, level))
        if relation.columns[0].type == INTEGER:
            values = ",".join(str(value) for value in first_values if value is not None)
            sql = f"SELECT * FROM ({sql}) superset WHERE c0 IS NULL OR c0 = ANY ('{{{values}}}')"
        definitions = [render_superset(command, level) for command in self.context.superset_commands]
        return ["BEGIN", *self.context.setup_commands, *definitions, sql]


def create_candidates(
    seed: int, number: int, tables: Sequence[Table], known_settings: Collection[str]
) -> list[Case]:
    """Returns one statement under several sets of settings. The result depends only on the arguments."""
    random = Random(f"{seed}/{number}")
    context, statement = derive_statement(random, tables)
    # A vector that comes from an outer query is what workers may be unable to read.
    is_parallel = random.random() < (0.65 if "outer_vector" in context.features else 0.15)
    # Without a sequential scan, the only plan may be one search for each row of the other tables' product.
    if (
        "joined_vector" in context.features
        and math.prod(sorted(context.table_row_counts)[:-1]) > MAX_SEARCHES
    ):
        known_settings = set(known_settings) - {"enable_seqscan"}
    recall, fetch_count = random.choice(RECALLS), random.choice([1, 2, 7])
    return [
        Case(
            number,
            context,
            statement,
            choose_settings(random, known_settings, is_parallel),
            recall,
            fetch_count,
        )
        for _ in range(CANDIDATE_COUNT)
    ]
