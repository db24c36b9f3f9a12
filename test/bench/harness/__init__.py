"""Components of the benchmarks: datasets, systems under test, the timed client and reports."""

import sys
from collections.abc import Callable


class BenchError(Exception):
    """An expected failure, reported by its message with no traceback."""


def log_info(message: str) -> None:
    """Log progress to standard error, so that standard output contains only results."""
    print(f"==> {message}", file=sys.stderr, flush=True)


def run_main(main: Callable[[], None]) -> None:
    """Call `main`, and exit without a traceback on BenchError, OSError or an interrupt."""
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
