"""Compares indexes on named models with the self-trained index: `make bench STUDY=models`."""

import argparse
import json
import time

from harness import log_info, report, run_main
from harness.database import create_extensions, prewarm_table, run_sql
from harness.measure import TimingConfig, measure_workload
from harness.options import create_search_parser, parse_positive_integer, read_data
from harness.systems import Nnembed
from harness.workloads import Workload

METHODS = ["pca", "linear", "neural"]
WORKLOAD = Workload("LIMIT 10")


def train_model(system: Nnembed, options: argparse.Namespace) -> float:
    """Train the system's model, which is named after its method, and return the elapsed seconds."""
    log_info(f"{system.data.name}: training {system.model}")
    steps = {} if system.model == "pca" else {"steps": options.steps}
    settings = json.dumps({"metric": "cosine" if system.data.metric == "cosine" else "l2", **steps})
    start = time.monotonic()
    run_sql(
        "SET client_min_messages = warning",
        f"SELECT nnembed_train('{system.model}', '{system.table}', 'embedding', {options.dims}, "
        f"'{system.model}', '{settings}')",
        f"SELECT nnembed_wait('{system.model}')",
    )
    return time.monotonic() - start


def train_and_build(system: Nnembed, options: argparse.Namespace) -> list[str]:
    system.load()
    training = f"{train_model(system, options):.1f}" if system.model else ""
    build = system.build()
    prewarm_table(system.table)
    code_config = run_sql(
        f"SELECT reduced_dimensions, code_bits FROM nnembed_index_info('{system.index}')"
    ).split("|")
    return [*report.format_build_row(system, build), training, *code_config]


def main() -> None:
    parser = create_search_parser(__doc__)
    parser.add_argument("--dims", type=parse_positive_integer, default=32)
    parser.add_argument("--steps", type=parse_positive_integer, default=300)
    options = parser.parse_args()
    datasets = read_data(options, options.metric)
    create_extensions(["nnembed"])
    print(f"# Named models\n\n{report.describe_setup()}")
    print(f"Models have {options.dims} dimensions and {options.steps} steps.\n")
    for data in datasets:
        print(report.format_heading(data))
        systems = [Nnembed(data, "DEFAULT", model) for model in (None, *METHODS)]
        header = [*report.BUILD_HEADER, "Training (s)", "Reduced dimensions", "Code bits"]
        print(report.format_table(header, [train_and_build(system, options) for system in systems]))
        results = measure_workload(
            systems, WORKLOAD, TimingConfig(options.client, options.passes, options.budget)
        )
        print(report.format_search_table(results, WORKLOAD), flush=True)


if __name__ == "__main__":
    run_main(main)
