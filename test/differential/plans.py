"""Reads the output of EXPLAIN (FORMAT JSON)."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from oracles import MismatchError

Node = dict[str, Any]

CUSTOM_SCAN = "custom scan"
INDEX_SCAN = "index scan"
PLAN_FEATURES = (CUSTOM_SCAN, INDEX_SCAN, f"Gather over {CUSTOM_SCAN}", f"Gather over {INDEX_SCAN}")


def parse_plan(text: str) -> Node:
    try:
        plan: Node = json.loads(text)[0]["Plan"]
    except json.JSONDecodeError as error:
        context = text[max(0, error.pos - 200) : error.pos + 50]
        raise MismatchError(f"invalid JSON from EXPLAIN: {error.msg} in {context}") from error
    return plan


def iterate_nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("Plans", ()):
        yield from iterate_nodes(child)


def get_scan_kind(node: Node) -> str | None:
    if node.get("Custom Plan Provider") == "nnembed":
        return CUSTOM_SCAN
    # Of the schema's indexes, only nnembed's have ordering operators.
    return INDEX_SCAN if node["Node Type"] == "Index Scan" and "Order By" in node else None


def is_gather(node: Node) -> bool:
    return node["Node Type"] in ("Gather", "Gather Merge")


def can_analyze(plan: Node) -> bool:
    """Returns false for plans on which PostgreSQL's own EXPLAIN ANALYZE can fail.

    PostgreSQL 15 returns invalid JSON for a MERGE into a partitioned table. PostgreSQL 19 fails an assertion
    if two nodes under a Gather share a subplan.
    """
    if plan.get("Operation") == "Merge":
        return False
    return not any(
        node.get("Parent Relationship") == "SubPlan"
        for gather in filter(is_gather, iterate_nodes(plan))
        for node in iterate_nodes(gather)
    )


def may_rescan_gather(plan: Node) -> bool:
    return any(
        node.get("Parent Relationship") in ("Inner", "SubPlan") and any(map(is_gather, iterate_nodes(node)))
        for node in iterate_nodes(plan)
    )


def count_gather_loops(plan: Node) -> int:
    return sum(node["Actual Loops"] for node in iterate_nodes(plan) if is_gather(node))


def get_plan_features(node: Node, is_under_gather: bool = False) -> set[str]:
    features = set()
    if kind := get_scan_kind(node):
        features = {kind, f"Gather over {kind}"} if is_under_gather else {kind}
    for child in node.get("Plans", ()):
        is_in_worker = is_gather(node) and child["Parent Relationship"] != "InitPlan"
        features |= get_plan_features(child, is_under_gather or is_in_worker)
    return features


def has_search_in_worker(plan_features: set[str]) -> bool:
    return any(feature.startswith("Gather") for feature in plan_features)


def get_max_call_count(plan: Node) -> int | None:
    """Returns how often an analyzed plan may call record_call() on one row: once in each loop of its scans.

    Returns None where more calls are legitimate: the qual is evaluated on joined rows, or a merge join can
    move a scan back.
    """
    loop_counts: Counter[str] = Counter()
    for node in iterate_nodes(plan):
        call_count = sum(value.count("record_call(") for value in node.values() if isinstance(value, str))
        if node["Node Type"] == "Merge Join" or (call_count and "Relation Name" not in node):
            return None
        if call_count:
            loop_counts[node["Relation Name"]] += call_count * node["Actual Loops"]
    return max(loop_counts.values(), default=None)
