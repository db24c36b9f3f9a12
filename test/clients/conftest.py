"""A new database for each test, reached directly or through PgBouncer."""

import os
import re
import socket
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psycopg
import pytest


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


class Database:
    """The test's own connection, and the plans that the server ran for its clients."""

    def __init__(self, name: str) -> None:
        self.connection = psycopg.connect(dbname=name, autocommit=True)
        self._log = Path(os.environ["SERVER_LOG"])
        self._log_offset = self._log.stat().st_size

    def fetch_rows(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(statement, parameters or None).fetchall()

    def set_default(self, setting: str, value: str) -> None:
        """Set a GUC for this database's future connections."""
        self.connection.execute(f"ALTER DATABASE {self.connection.info.dbname} SET {setting} = {value}")

    def read_new_search_plans(self) -> list[str]:
        """Return the plans of the queries by distance that have run since the last call."""
        log = self._log.read_bytes()
        entries = re.findall(
            r"^\tLimit  \(cost=.*\n(?:\t.*\n)+", log[self._log_offset :].decode(), re.MULTILINE
        )
        self._log_offset = len(log)
        return [plan for plan in entries if re.search(r"(Order By|Sort Key): .*<[-=#]>", plan)]


@pytest.fixture
def database(monkeypatch: pytest.MonkeyPatch) -> Iterator[Database]:
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("PGDATABASE", name)
        database = Database(name)
        database.set_default("session_preload_libraries", "auto_explain")
        with database.connection:
            yield database
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def pooler_supports_prepared_statements() -> bool:
    banner = subprocess.check_output([os.environ["POOLER"], "--version"], text=True)
    version = re.match(r"PgBouncer (\d+)\.(\d+)", banner)
    assert version, f"POOLER is not PgBouncer: {banner}"
    return tuple(map(int, version.groups())) >= (1, 21)


@pytest.fixture
def pgbouncer(database: Database, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Points the PG* variables at a pool in transaction mode, which alternates between two backends."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    (tmp_path / "users").write_text('"{PGUSER}" "{PGPASSWORD}"\n'.format_map(os.environ))
    (tmp_path / "pgbouncer.ini").write_text(
        "[databases]\n* = host={PGHOST} port={PGPORT}\n".format_map(os.environ)
        + f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        + f"auth_type = scram-sha-256\nauth_file = {tmp_path}/users\n"
        + "pool_mode = transaction\nserver_round_robin = 1\nignore_startup_parameters = extra_float_digits\n"
        + ("max_prepared_statements = 100\n" if pooler_supports_prepared_statements() else "")
    )
    monkeypatch.setenv("PGPORT", str(port))
    as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
    command = [os.environ["POOLER"], "--quiet", *as_user, str(tmp_path / "pgbouncer.ini")]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: subprocess.call(["pg_isready", "--quiet"]) == 0)
            with psycopg.connect() as first, psycopg.connect() as second:
                backends = {
                    client.execute("SELECT pg_backend_pid()").fetchone() for client in (first, second)
                }
            with psycopg.connect(autocommit=True) as client:
                assert {client.execute("SELECT pg_backend_pid()").fetchone() for _ in range(2)} == backends
            yield
        finally:
            process.kill()
