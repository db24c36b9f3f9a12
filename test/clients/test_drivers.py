"""Each binding of each driver finds the correct rows through the index, with no cast."""

import numpy as np
import pytest
from numpy.typing import NDArray

from conftest import Database, pooler_supports_prepared_statements
from drivers import BINDINGS, COMMANDS, run_probe

STATEMENT = "SELECT id FROM items ORDER BY embedding <-> ? LIMIT 5"
ROWS = np.random.default_rng(1).standard_normal((2000, 8), dtype=np.float32)
# Enough for a driver to prepare the statement, and then for the server to try five custom plans.
QUERIES: NDArray[np.float32] = np.random.default_rng(2).standard_normal((14, 8), dtype=np.float32)
EXPECTED_IDS = [np.linalg.norm(ROWS - query, axis=1).argsort()[:5].tolist() for query in QUERIES]


def load_items(database: Database, column_type: str) -> None:
    database.connection.execute(
        f"CREATE EXTENSION nnembed; CREATE TABLE items (id int, embedding {column_type})"
    )
    with database.connection.cursor().copy("COPY items FROM STDIN") as copy:
        for row in enumerate(ROWS.tolist()):
            copy.write_row(row)
    database.connection.execute(
        "CREATE INDEX items_nearest ON items USING nnembed (embedding); ANALYZE items"
    )


def check_search(
    database: Database, driver: str, binding: str, *, prepared: bool, cast: str = ""
) -> list[str]:
    actual_ids = run_probe(driver, binding, STATEMENT.replace("?", f"?{cast}"), QUERIES, prepared=prepared)[
        0
    ].ids
    assert (
        np.mean(
            [np.isin(actual, expected) for actual, expected in zip(actual_ids, EXPECTED_IDS, strict=True)]
        )
        >= 0.95
    )
    plans = database.read_new_search_plans()
    assert len(plans) == len(QUERIES)
    assert all("Index Name: items_nearest" in plan for plan in plans), plans
    return plans


@pytest.mark.parametrize("column_type", ["real[]", "float8[]"])
def test_custom_and_generic_plans(database: Database, column_type: str) -> None:
    load_items(database, column_type)
    for driver, binding in BINDINGS:
        # This binding sends a binary real[], but the server gives an untyped parameter the column's type.
        cast = "::real[]" if (binding, column_type) == ("realArray()", "float8[]") else ""
        plans = check_search(database, driver, binding, prepared=True, cast=cast)
        # The server prefers custom plans for nnembed_parse($1), since they parse while planning.
        assert "$1" not in plans[0] and (binding == "JSON" or "$1" in plans[-1]), (driver, binding)


def test_forced_generic_plans_of_json(database: Database) -> None:
    load_items(database, "real[]")
    database.set_default("plan_cache_mode", "force_generic_plan")
    for driver in COMMANDS:
        assert "$1" in check_search(database, driver, "JSON", prepared=True)[-1]


@pytest.mark.usefixtures("pgbouncer")
def test_behind_pgbouncer(database: Database) -> None:
    load_items(database, "real[]")
    for driver, binding in BINDINGS:
        check_search(database, driver, binding, prepared=False)


@pytest.mark.skipif(not pooler_supports_prepared_statements(), reason="set POOLER to PgBouncer 1.21 or later")
@pytest.mark.usefixtures("pgbouncer")
def test_prepared_behind_pgbouncer(database: Database) -> None:
    load_items(database, "real[]")
    for driver, binding in BINDINGS:
        # The pool's two backends each try five custom plans, and keep the statement for the next client.
        check_search(database, driver, binding, prepared=True)
        plans = check_search(database, driver, binding, prepared=True)
        assert binding == "JSON" or all("$1" in plan for plan in plans[-2:]), (driver, binding)
