"""Drives client.c: one long-lived connection, optionally pinned to the same core as its backend."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import BenchError, wire
from .dataset import Vectors


@dataclass(frozen=True)
class PassResult:
    """One run of every query: each one's latency, and the ids that it returned."""

    seconds: list[float]
    result_ids: list[list[int]]


def get_cores() -> list[int]:
    """Return the available cores, starting with the one least likely to handle interrupts."""
    return sorted(os.sched_getaffinity(0), reverse=True)


class Client:
    def __init__(self, client_program: Path, core: int | None) -> None:
        self._process = subprocess.Popen(
            [client_program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._example_literal = ""
        if core is not None:
            self._pin_to_core(core)

    def load(self, sql_type: str, parameters: Vectors) -> None:
        self._example_literal = wire.format_literal(sql_type, parameters[0])
        with tempfile.NamedTemporaryFile() as file:
            file.write(wire.encode_fields(sql_type, parameters).tobytes())
            file.flush()
            self._send_command("load", file.name)

    def prepare(self, statement: str) -> None:
        self._send_command("prepare", statement)

    def close(self) -> None:
        self._process.communicate()

    def run_sql(self, text: str) -> list[str]:
        return self._send_command("sql", text)

    def run(self) -> PassResult:
        lines = [[int(word) for word in line.split()] for line in self._send_command("run")]
        return PassResult([line[0] / 1e9 for line in lines], [line[1:] for line in lines])

    def explain_plan(self) -> str:
        """Explain the prepared statement itself, which may have switched to a generic plan."""
        return "\n".join(self.run_sql(f"EXPLAIN (COSTS OFF) EXECUTE timed({self._example_literal})"))

    def get_backend_pid(self) -> int:
        return int(self.run_sql("SELECT pg_backend_pid()")[0])

    def _pin_to_core(self, core: int) -> None:
        os.sched_setaffinity(self._process.pid, {core})
        backend_pid = self.get_backend_pid()
        # The backend may belong to another user, whose affinity even root cannot set in a container.
        self.run_sql(
            f"COPY (SELECT WHERE false) TO PROGRAM 'taskset --cpu-list --pid {core} {backend_pid} >/dev/null'"
        )

    def _send_command(self, command: str, argument: str = "") -> list[str]:
        assert self._process.stdin
        assert self._process.stdout
        print(command, argument, file=self._process.stdin, flush=True)
        lines: list[str] = []
        for line in self._process.stdout:
            if line == ".\n":
                return lines
            lines.append(line.rstrip("\n"))
        raise BenchError(f"the client exited during command: {command} {argument[:200]}")
