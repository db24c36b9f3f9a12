"""Times every SQL function through psql and through psycopg: `make bench-clients STUDY=functions`."""

import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg
from harness import BenchError, log_info, report, run_main
from harness.database import PSQL

from generated import generate_vectors, load_table

SIZES = [(500, 32), (20_000, 768)]
MIN_TIMING_SECONDS = 0.2


@dataclass(frozen=True)
class Case:
    """A statement to time, and what must run before and after it each time."""

    label: str
    statement: str
    before: str = ""
    after: str = ""


QUERY = "(SELECT embedding FROM items WHERE id = 7)"
TRAIN = "SELECT nnembed_train('job', 'items', 'embedding', 16, 'pca')"
WAIT = "SELECT nnembed_wait('job')"
SAVE = "SELECT nnembed_save('copy', nnembed_model('model'))"
FREEZE = "SELECT nnembed_freeze('model', 'frozen', publish => true)"
DROP_FROZEN = "DROP FUNCTION frozen"
SETUP = [
    "CREATE INDEX items_nearest ON items USING nnembed (embedding)",
    "SELECT nnembed_save('model', nnembed_fit(embedding, 16, 'neural', '{\"steps\": 20}')) FROM items",
    "CREATE TABLE json_vectors AS SELECT to_json(embedding)::text AS text, to_jsonb(embedding) "
    "AS binary_json FROM items LIMIT 1000",
    "CREATE TABLE reduced AS SELECT id, (reduce('model', embedding))[1:2] AS xy FROM items",
    "ALTER TABLE reduced ADD PRIMARY KEY (id)",
    "VACUUM ANALYZE",
]
CASES = [
    Case("none: reading every vector", "SELECT sum(cardinality(embedding)) FROM items"),
    *(
        Case(f"{function}, every row", f"SELECT sum({function}(embedding, {QUERY})) FROM items")
        for function in ("nnembed_l2_distance", "nnembed_cosine_distance", "nnembed_negative_dot")
    ),
    Case("nnembed_parse, up to 1,000 texts", "SELECT count(nnembed_parse(text)) FROM json_vectors"),
    Case("nnembed_parse, up to 1,000 jsonb", "SELECT count(nnembed_parse(binary_json)) FROM json_vectors"),
    Case("CREATE INDEX", "CREATE INDEX again ON items USING nnembed (embedding)", after="DROP INDEX again"),
    Case("search, LIMIT 10", f"SELECT id FROM items ORDER BY embedding <-> {QUERY} LIMIT 10"),
    Case("search, radius", f"SELECT id FROM items WHERE embedding <-> {QUERY} < 0.3"),
    Case("nnembed_indexes", "SELECT * FROM nnembed_indexes"),
    Case("nnembed_recall", "SELECT nnembed_recall('items_nearest')"),
    Case("nnembed_verify", "SELECT nnembed_verify('items_nearest')"),
    Case("nnembed_fit, pca", "SELECT nnembed_fit(embedding, 16, 'pca') IS NULL FROM items"),
    Case("nnembed_fit, auto", "SELECT nnembed_fit(embedding, 16) IS NULL FROM items"),
    Case("nnembed_train, pca", TRAIN, after=WAIT),
    Case("nnembed_wait, pca", WAIT, before=TRAIN),
    Case("nnembed_cancel", "SELECT nnembed_cancel('job')", before=TRAIN),
    Case("nnembed_jobs", "SELECT * FROM nnembed_jobs"),
    Case("nnembed_model, as text", "SELECT nnembed_model('model')"),
    Case("nnembed_save", SAVE),
    Case("nnembed_drop", "SELECT nnembed_drop('copy')", before=SAVE),
    Case("nnembed_models", "SELECT * FROM nnembed_models"),
    Case("reduce, one row", f"SELECT reduce('model', {QUERY})"),
    Case("reduce, every row", "SELECT reduce('model', embedding) FROM items"),
    Case("nnembed_freeze", FREEZE, after=DROP_FROZEN),
    Case(
        "a frozen model, every row", "SELECT frozen(embedding) FROM items", before=FREEZE, after=DROP_FROZEN
    ),
    Case("nnembed_quality", "SELECT (nnembed_quality(embedding, xy)).auc FROM items JOIN reduced USING (id)"),
    Case("nnembed_evaluate", "SELECT * FROM nnembed_evaluate('model', 'items', 'embedding')"),
    Case("nnembed_map", "SELECT nnembed_map(embedding) OVER () FROM items"),
    Case("nnembed_plot", "SELECT nnembed_plot(xy, id % 10) FROM reduced"),
    Case("nnembed_chart", "SELECT nnembed_chart(id, xy[1], id % 10) FROM reduced"),
]


class PsycopgClient:
    def __init__(self) -> None:
        self.connection = psycopg.connect(autocommit=True, prepare_threshold=None)
        self.backend_pid = self.connection.info.backend_pid

    def execute(self, statement: str) -> None:
        cursor = self.connection.execute(statement)
        if cursor.description:
            cursor.fetchall()


class PsqlClient:
    def __init__(self) -> None:
        self._process = subprocess.Popen(PSQL, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.backend_pid = int(self._send_input("SELECT pg_backend_pid();\n\\o /dev/null"))
        self.execute("SET client_min_messages = warning")

    def _send_input(self, lines: str) -> str:
        assert self._process.stdin and self._process.stdout
        print(lines, file=self._process.stdin, flush=True)
        output_line = self._process.stdout.readline()
        if not output_line:
            raise BenchError(f"psql failed to run: {lines}")
        return str(output_line)

    def execute(self, statement: str) -> None:
        self._send_input(f"{statement};\n\\echo done")


def time_case(client: PsqlClient | PsycopgClient, case: Case) -> tuple[float, float]:
    """Return the median wall-clock seconds in the client, and CPU seconds in all backend threads."""
    backend_clock = ~client.backend_pid << 3 | 2  # what clock_getcpuclockid returns on Linux
    wall_seconds: list[float] = []
    cpu_seconds: list[float] = []
    deadline = time.monotonic() + MIN_TIMING_SECONDS
    while not wall_seconds or time.monotonic() < deadline:
        client.execute(case.before)
        start, start_cpu = time.perf_counter(), time.clock_gettime(backend_clock)
        client.execute(case.statement)
        wall_seconds.append(time.perf_counter() - start)
        cpu_seconds.append(time.clock_gettime(backend_clock) - start_cpu)
        client.execute(case.after)
    return statistics.median(wall_seconds), statistics.median(cpu_seconds)


def check_coverage(connection: psycopg.Connection) -> None:
    connection.execute((Path(__file__).parents[1] / "public_objects.sql").read_text())
    missing = connection.execute(
        "SELECT name FROM public_objects WHERE kind IN ('function', 'view') "
        "AND %s !~ ('\\m' || name || '\\M')",
        [" ".join(case.statement for case in CASES)],
    ).fetchall()
    if missing:
        raise BenchError(f"add these to CASES: {', '.join(name for (name,) in missing)}")


def time_cases(driver: PsycopgClient, psql: PsqlClient, row_count: int, dims: int) -> str:
    load_table(driver.connection, "items", generate_vectors(row_count, dims))
    for statement in SETUP:
        driver.execute(statement)
    table = []
    for case in CASES:
        log_info(f"{row_count:,} x {dims}: {case.label}")
        psql_seconds, _ = time_case(psql, case)
        table.append(
            [case.label, *(f"{1000 * seconds:,.2f}" for seconds in (psql_seconds, *time_case(driver, case)))]
        )
    driver.execute("DROP TABLE items, json_vectors, reduced CASCADE")
    return report.format_table(["Call", "psql", "psycopg", "Backend's CPU"], table)


def main() -> None:
    driver, psql = PsycopgClient(), PsqlClient()
    driver.execute("CREATE EXTENSION nnembed")
    check_coverage(driver.connection)
    print(
        f"# Every function\n\n{report.describe_machine()}. "
        "Milliseconds a call; a short call is the median of many."
    )
    print("Models have 16 dimensions. The CPU time of a background worker is not counted.\n")
    for row_count, dims in SIZES:
        print(f"## {row_count:,} x {dims}\n\n{time_cases(driver, psql, row_count, dims)}", flush=True)


if __name__ == "__main__":
    run_main(main)
