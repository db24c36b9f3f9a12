"""Connections to the test server, which libpq's environment variables locate."""

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import psycopg2

Row = tuple[Any, ...]

RECONNECT_TIMEOUT_SECONDS = 600
# The postmaster needs a moment to notice a crash, and ends any connection that it accepts before then.
CRASH_DELAY_SECONDS = 0.5
FLOAT8_OID = 701
# json, real[] and float8[], which are not parsed.
TEXT_OIDS = (114, 1021, 1022)


class ServerError(Exception):
    """A command failed."""


class ServerCrashError(ServerError):
    """The connection was lost."""


def parse_float(text: str | None, cursor: object) -> float | None:
    """PostgreSQL's NaN equals itself and sorts last. So does infinity, which no distance here reaches."""
    return None if text is None else math.inf if text == "NaN" else float(text)


def keep_text(text: str | None, cursor: object) -> str | None:
    return text


class Database:
    def __init__(self, name: str, user: str | None = None, timeout_seconds: int = 0) -> None:
        self.name = name
        self.user = user
        self.timeout_seconds = timeout_seconds
        self.notices: deque[str] = deque()
        self.connection: Any = None

    def connect(self) -> None:
        """Waits for the end of crash recovery, if the server is in it."""
        deadline = time.monotonic() + RECONNECT_TIMEOUT_SECONDS
        options = f"-c jit=off -c client_min_messages=warning -c statement_timeout={self.timeout_seconds}s"
        while self.connection is None:
            try:
                self.connection = psycopg2.connect(dbname=self.name, user=self.user, options=options)
            except psycopg2.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        self.connection.autocommit = True
        self.connection.notices = self.notices
        for oids, parser in (((FLOAT8_OID,), parse_float), (TEXT_OIDS, keep_text)):
            caster = psycopg2.extensions.new_type(oids, parser.__name__, parser)
            psycopg2.extensions.register_type(caster, self.connection)

    def close(self) -> None:
        if self.connection is not None:
            self.connection.close()
        self.connection = None

    def execute(self, commands: str | Sequence[str]) -> list[Row]:
        """Runs commands in one round trip, and returns the rows of the last."""
        if self.connection is None:
            self.connect()
        try:
            with self.connection.cursor() as cursor:
                cursor.execute(commands if isinstance(commands, str) else ";\n".join(commands))
                return list(cursor.fetchall()) if cursor.description else []
        except psycopg2.Error as error:
            message = str(error).strip()
            if self.connection.closed:
                self.close()
                time.sleep(CRASH_DELAY_SECONDS)
                raise ServerCrashError(message) from error
            raise ServerError(message) from error

    def roll_back(self) -> None:
        """Ends the transaction, and drops cursors and prepared statements."""
        self.execute("ROLLBACK; CLOSE ALL; DEALLOCATE ALL")
