"""Random planner settings."""

from collections.abc import Collection
from random import Random

# Each setting's probability of differing from its default, and its other values.
SETTINGS = {
    "enable_seqscan": (0.4, ["off"]),
    "enable_indexscan": (0.01, ["off"]),
    "enable_indexonlyscan": (0.05, ["off"]),
    "enable_bitmapscan": (0.2, ["off"]),
    "enable_sort": (0.15, ["off"]),
    "enable_incremental_sort": (0.1, ["off"]),
    "enable_hashagg": (0.1, ["off"]),
    "enable_hashjoin": (0.2, ["off"]),
    "enable_mergejoin": (0.15, ["off"]),
    "enable_nestloop": (0.08, ["off"]),
    "enable_material": (0.05, ["off"]),
    "enable_memoize": (0.1, ["off"]),
    "enable_gathermerge": (0.15, ["off"]),
    "enable_parallel_append": (0.1, ["off"]),
    "enable_partition_pruning": (0.05, ["off"]),
    "enable_partitionwise_join": (0.4, ["on"]),
    "enable_partitionwise_aggregate": (0.3, ["on"]),
    "enable_self_join_elimination": (0.1, ["off"]),
    "constraint_exclusion": (0.05, ["on", "off"]),
    "join_collapse_limit": (0.08, ["1"]),
    "from_collapse_limit": (0.05, ["1"]),
    "geqo_threshold": (0.03, ["2"]),
    "cursor_tuple_fraction": (0.3, ["0.001", "1"]),
    "random_page_cost": (0.3, ["0.1", "1.1", "1.1", "20"]),
    "cpu_tuple_cost": (0.1, ["0.001", "0.3"]),
    "cpu_operator_cost": (0.15, ["0.0001", "0.05"]),
    "work_mem": (0.05, ["64"]),
    "plan_cache_mode": (0.85, ["force_generic_plan"]),
}
PARALLEL_SETTINGS = {
    "parallel_setup_cost": (1.0, ["0", "0", "10"]),
    "parallel_tuple_cost": (0.9, ["0"]),
    "min_parallel_table_scan_size": (0.9, ["0"]),
    "min_parallel_index_scan_size": (0.5, ["0"]),
    "max_parallel_workers_per_gather": (0.6, ["1"]),
    "parallel_leader_participation": (0.6, ["off"]),
    # The first was renamed to the second in PostgreSQL 16.
    "force_parallel_mode": (0.1, ["on"]),
    "debug_parallel_query": (0.1, ["on"]),
}
RECALLS = ["0.1", "0.5", "0.5", "0.8", "0.99"]
# The number of sets of settings from which the runner chooses one by its plan.
CANDIDATE_COUNT = 3


def choose_settings(random: Random, known_settings: Collection[str], is_parallel: bool) -> dict[str, str]:
    if not is_parallel and random.random() < 0.15:
        return {}
    settings = {
        name: random.choice(values)
        for name, (probability, values) in (SETTINGS | PARALLEL_SETTINGS if is_parallel else SETTINGS).items()
        if random.random() < probability
    }
    return {name: value for name, value in settings.items() if name in known_settings}
