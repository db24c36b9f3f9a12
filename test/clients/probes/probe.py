"""The psycopg probe: see ../drivers.py."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psycopg

from nearest import RealArrayDumper

binding, statement, prepared, rounds = sys.argv[1:]
vectors = np.loadtxt(sys.stdin, dtype=np.float32, ndmin=2)
lists = vectors.tolist()
bindings: dict[str, tuple[str, Callable[[int], Any]]] = {
    "list": ("%s", lambda i: lists[i]),
    "list, %b": ("%b", lambda i: lists[i]),
    "JSON": ("nnembed_parse(%s)", lambda i: json.dumps(lists[i])),
    "NumPy, RealArrayDumper": ("%s", lambda i: vectors[i]),
}
placeholder, get_parameter = bindings[binding]
statement = statement.replace("?", placeholder)

with psycopg.connect(autocommit=True, prepare_threshold=5 if prepared == "true" else None) as connection:
    connection.adapters.register_dumper(np.ndarray, RealArrayDumper)
    for _ in range(int(rounds)):
        start = time.perf_counter_ns()
        results = [connection.execute(statement, [get_parameter(i)]).fetchall() for i in range(len(vectors))]
        print(json.dumps([time.perf_counter_ns() - start, [[row[0] for row in rows] for rows in results]]))
