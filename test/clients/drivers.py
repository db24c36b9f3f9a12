"""Runs a statement through each driver, for the tests and for the benchmark of bindings.

A driver's probe takes a binding's name, a statement with ? for the vector, whether to prepare it, and a
number of rounds. It reads vectors from standard input, one per line. For each round it prints
[nanoseconds, the ids found for each vector] as JSON.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

EXAMPLES = Path(__file__).parents[2] / "examples"
PROBES = Path(__file__).parent / "probes"
COMMANDS: dict[str, list[str | Path]] = {
    "psycopg": [sys.executable, PROBES / "probe.py"],
    "JDBC": ["java", "Probe"],
    "node-postgres": ["node", PROBES / "probe.js"],
}
BINDINGS = [
    *(("psycopg", binding) for binding in ("list", "list, %b", "JSON", "NumPy, RealArrayDumper")),
    *(("JDBC", binding) for binding in ("float[]", "double[]", "createArrayOf", "JSON")),
    *(("node-postgres", binding) for binding in ("Array", "JSON", "realArray()")),
]


def get_jdbc_url() -> str:
    return "jdbc:postgresql://{PGHOST}:{PGPORT}/{PGDATABASE}?user={PGUSER}&password={PGPASSWORD}".format_map(
        os.environ
    )


def run_command(
    command: Sequence[str | Path], stdin: str = "", variables: Mapping[str, str] | None = None
) -> str:
    environment = {**os.environ, **(variables or {})}
    return subprocess.check_output(command, input=stdin, env=environment, text=True, timeout=600)


@dataclass(frozen=True)
class RoundResult:
    nanoseconds: int
    ids: list[list[int]]


def run_probe(
    driver: str,
    binding: str,
    statement: str,
    vectors: NDArray[np.float32],
    *,
    prepared: bool,
    round_count: int = 1,
) -> list[RoundResult]:
    output = run_command(
        [*COMMANDS[driver], binding, statement, json.dumps(prepared), str(round_count)],
        "".join(" ".join(map(str, vector)) + "\n" for vector in vectors),
        {"JDBC_URL": get_jdbc_url(), "PYTHONPATH": str(EXAMPLES / "psycopg")},
    )
    return [RoundResult(*json.loads(line)) for line in output.splitlines()]
