"""Runs the programs in examples/ as a user would."""

import sys
from pathlib import Path

import numpy as np
import pytest

from conftest import Database, wait_until
from drivers import EXAMPLES, get_jdbc_url, run_command

ALEMBIC: list[str | Path] = [sys.executable, "-m", "alembic", "--config", EXAMPLES / "sqlalchemy/alembic.ini"]
DJANGO: list[str | Path] = [sys.executable, "-m", "django"]


def check_search(command: list[str | Path], operator: str, database: Database) -> str:
    """Check that `command` prints the five items of shelf 3 nearest to item 7. Return its plan."""
    actual = np.loadtxt(run_command(command).splitlines())
    expected = database.fetch_rows(
        f"SELECT id, 0 + (embedding {operator} (SELECT embedding FROM items WHERE id = 7)) FROM items "
        "WHERE shelf = 3 ORDER BY 2 LIMIT 5"
    )
    np.testing.assert_allclose(actual, np.array(expected), atol=1e-5)
    (plan,) = database.read_new_search_plans()
    return plan


def check_orm(
    database: Database,
    migrate: list[str | Path],
    search: list[str | Path],
    check_no_changes: list[str | Path],
) -> None:
    run_command(migrate)
    assert database.fetch_rows("SELECT index::text, state, rows FROM nnembed_indexes") == [
        ("items_nearest", "untrained", 0)
    ]
    check_search(search, "<=>", database)
    run_command(check_no_changes)

    wait_until(
        lambda: database.fetch_rows("SELECT state, built_rows FROM nnembed_indexes") == [("trained", 5000)]
    )
    database.connection.execute("ANALYZE items")  # as autovacuum would within a minute
    assert "Index Name: items_nearest" in check_search(search, "<=>", database)

    database.fetch_rows("SELECT nnembed_train('items_8d', 'items', 'embedding', 8, 'pca')")
    database.fetch_rows("SELECT nnembed_wait('items_8d')")
    run_command(check_no_changes)


@pytest.mark.parametrize("driver", ["psycopg", "jdbc", "node"])
def test_driver(database: Database, driver: str) -> None:
    commands: dict[str, list[str | Path]] = {
        "psycopg": [sys.executable, EXAMPLES / "psycopg/nearest.py"],
        "jdbc": ["java", "Nearest", get_jdbc_url()],
        "node": ["node", EXAMPLES / "node/nearest.js"],
    }
    assert "Index Name: items_nearest" in check_search(commands[driver], "<->", database)


@pytest.mark.usefixtures("pgbouncer")
def test_sqlalchemy(database: Database) -> None:
    search: list[str | Path] = [sys.executable, EXAMPLES / "sqlalchemy/nearest.py"]
    check_orm(database, [*ALEMBIC, "upgrade", "head"], search, [*ALEMBIC, "check"])

    database.connection.execute("CREATE INDEX nnembed_retrain_leftover_1 ON items USING nnembed (embedding)")
    run_command([*ALEMBIC, "check"])
    run_command([*ALEMBIC, "downgrade", "base"])
    assert database.fetch_rows("SELECT * FROM nnembed_indexes") == []


@pytest.mark.usefixtures("pgbouncer")
def test_django(database: Database, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES / "django"))
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "settings")
    check_no_changes: list[str | Path] = [*DJANGO, "makemigrations", "--check", "--dry-run"]
    check_orm(database, [*DJANGO, "migrate"], [*DJANGO, "nearest"], check_no_changes)

    # makemigrations never reads the database, but inspectdb does.
    assert run_command([*DJANGO, "inspectdb"]).count("(models.Model)") == 2  # the items and the migrations
