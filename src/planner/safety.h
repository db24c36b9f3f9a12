/*
 * The conditions under which a custom path returns the right rows. paths.c and parallel.c add no path unless
 * its conditions hold, which leaves PostgreSQL's own plans for every other query. This is the only list of
 * them; safety.c gives the reason for each.
 */
#ifndef NN_PLANNER_SAFETY_H
#define NN_PLANNER_SAFETY_H

#include "planner/path_spec.h"

/* 1. Any custom scan: a SELECT without row locks reads one whole table, which has no lateral reference. */
bool nn_safety_can_scan_table(const PlannerInfo *root, const RelOptInfo *rel, const RangeTblEntry *entry);

/* 2. Any parameterized custom scan: the table cannot be part of a partitionwise join. */
bool nn_safety_can_parameterize(const RelOptInfo *rel);

/*
 * 3. Any scan that knows the LIMIT: the joined rows go through ORDER BY to a LIMIT and OFFSET that are
 * constant during the scan, and through nothing else. With one table, the scan may then stop at the LIMIT.
 */
bool nn_safety_has_direct_limit(const PlannerInfo *root);

/*
 * 4. Stopping at the LIMIT for each row of spec->outer, which is all the other tables: every join is an inner
 * join, the scan applies all its table's join clauses, no other is volatile, and Memoize cannot reuse them
 * for another vector.
 */
bool nn_safety_can_truncate_per_outer_row(PlannerInfo *root, const NnPathSpec *spec);

/* 5. An iterative scan, in relaxed order: nothing but the final LIMIT can depend on that order. */
bool nn_safety_can_relax_order(const PlannerInfo *root, const NnPathSpec *spec);

/* 6. A distance bound shared among partitions: each execution starts the same partitions of one table. They
 * must also start in order, so the executor drops the bound in a parallel plan. */
bool nn_safety_can_share_bound(const PlannerInfo *root, const NnPathSpec *spec);

/* 7. A scan in a parallel worker: it is not iterative, and the `expressions` that it evaluates are parallel
 * safe. */
bool nn_safety_can_scan_in_worker(PlannerInfo *root, const RelOptInfo *rel, uint32 flags, List *expressions);

/*
 * 8. A path of a LATERAL subquery in a parallel worker: as planned, it has only the nodes that
 * nn_path_get_children knows, over scans of non-temporary tables, with no subplan, and its expressions are
 * parallel safe apart from its lateral references.
 */
bool nn_safety_can_run_subquery_in_worker(PlannerInfo *root, Path *path);

/* 9. An approximate scan: only a plain LIMIT selects rows by distance, and none of the scan's `quals` does.
 */
bool nn_safety_can_approximate(const PlannerInfo *root, const NnPathSpec *spec, List *quals);

/* 10. Skipping a radius scan where `clause` is false: it is in the same ON as the radius, and reads only
 * outer columns. */
bool nn_safety_can_guard_scan(const NnPathSpec *spec, const RestrictInfo *radius_clause,
                              const RestrictInfo *clause);

#endif
