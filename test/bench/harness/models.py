"""Trains and evaluates a model in the server."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .database import drop_table, load_table, run_sql
from .dataset import Dataset

MODEL = "bench_reducer"
BASE_TABLE = "bench_reducer_base"
QUERY_TABLE = "bench_reducer_queries"

Metrics = Mapping[str, float]


@contextmanager
def load_tables(data: Dataset) -> Iterator[None]:
    """Load the base rows and the queries into their tables, and drop the tables on exit."""
    try:
        load_table(BASE_TABLE, "real[]", "EXTENDED", data)
        load_table(QUERY_TABLE, "real[]", "EXTENDED", replace(data, base=data.queries))
        yield
    finally:
        drop_table(f"{BASE_TABLE}, {QUERY_TABLE}")


@dataclass(frozen=True)
class FitTimes:
    total: float
    after_reading: float


def fit_model(dims: int, method: str, options: Mapping[str, object]) -> FitTimes:
    """Train MODEL on the base rows."""
    model = f"nnembed_fit(embedding, {dims}, '{method}', '{json.dumps(options)}')"
    # The aggregate reads the clock at the last row, and the select list reads it after training.
    _, total, after_reading = run_sql(
        "SET synchronize_seqscans = off",
        f"SELECT nnembed_save('{MODEL}', {model}), "
        "extract(epoch FROM clock_timestamp() - statement_timestamp()), "
        f"extract(epoch FROM clock_timestamp() - max(clock_timestamp())) FROM {BASE_TABLE}",
    ).split("|")
    return FitTimes(float(total), float(after_reading))


def get_method_label(method: str) -> str:
    chosen_method = run_sql(f"SELECT method FROM nnembed_models WHERE name = '{MODEL}'")
    return f"`{method}`" if chosen_method == method else f"`{method}` (chose `{chosen_method}`)"


def evaluate_model() -> dict[tuple[str, str], Metrics]:
    """Return the metrics, keyed by reducer (model or pca) and test (out-of-sample or query)."""
    rows = run_sql(
        f"SELECT json_agg(e) FROM nnembed_evaluate('{MODEL}', '{BASE_TABLE}', 'embedding', "
        f"test_table => '{QUERY_TABLE}') AS e"
    )
    return {(row["reducer"], row["test"]): row for row in json.loads(rows)}


def evaluate_out_of_sample(reduced: str, metric: str) -> Metrics:
    """Run only the out-of-sample test. `reduced` is an SQL expression on a row q of the query table."""
    options = json.dumps({"metric": metric})
    metrics: Metrics = json.loads(
        run_sql(f"SELECT to_json(nnembed_quality(embedding, {reduced}, '{options}')) FROM {QUERY_TABLE} AS q")
    )
    return metrics
