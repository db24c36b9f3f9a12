"""Command-line options that the benchmarks share."""

import argparse
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from .dataset import OPERATORS, Dataset, read_datasets


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text!r}")
    return int(text)


def parse_row_counts(text: str) -> list[int]:
    return sorted({parse_positive_integer(word) for word in text.split(",")})


def make_subset_parser(valid_names: Collection[str]) -> Callable[[str], list[str]]:
    def parse_names(text: str) -> list[str]:
        if not set(text.split(",")) <= set(valid_names):
            raise argparse.ArgumentTypeError(f"must be a subset of {','.join(valid_names)}, not {text!r}")
        return text.split(",")

    return parse_names


def create_search_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser of the options common to every script under `make bench`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="datasets, or directories of datasets"
    )
    parser.add_argument(
        "--metric", choices=OPERATORS, help="by default cosine for rows of unit norm, else l2"
    )
    parser.add_argument(
        "--passes", type=parse_positive_integer, default=5, help="the maximum number of timed passes"
    )
    parser.add_argument(
        "--budget", type=parse_positive_integer, default=8, help="seconds for a workload's passes"
    )
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--client", type=Path, help="the program built from harness/client.c")
    mode.add_argument("--check", action="store_true", help="only check the options and the files")
    return parser


def read_data(options: argparse.Namespace, metric: str | None) -> list[Dataset]:
    """Read the datasets that --data names. With --check, exit after reading them."""
    datasets = [data for directory in options.data for data in read_datasets(directory, metric)]
    if options.check:
        sys.exit()
    return datasets
