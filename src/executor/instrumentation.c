/*
 * The executor gives shared memory only to a node whose plan is parallel_aware. The planner cannot set that
 * flag, which is an error unless the node ends up under a Gather, and EXPLAIN would call the scan "Parallel"
 * although no search is split. So from its start to its shutdown the node runs on a flagged copy of its plan.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "storage/spin.h"

#include "executor/instrumentation.h"
#include "pg/explain_compat.h"

typedef struct NnSharedCounters
{
	NnInstrumentedScan *leader_scan; /* an address in the leader */
	slock_t mutex;
	NnSearchCounters counters;
} NnSharedCounters;

static void
add_counters(NnSearchCounters *sum, const NnSearchCounters *counters)
{
	sum->exact_searches += counters->exact_searches;
	sum->lists_scanned += counters->lists_scanned;
	sum->codes_scanned += counters->codes_scanned;
	sum->sq_codes_read += counters->sq_codes_read;
	sum->rows_reranked += counters->rows_reranked;
}

/* Runs once the workers have exited. Under a LIMIT, they may still be running at the node's shutdown. */
static void
collect_worker_counters(dsm_segment *segment, Datum argument)
{
	const NnSharedCounters *shared = (const NnSharedCounters *) DatumGetPointer(argument);

	add_counters(&shared->leader_scan->worker_counters, &shared->counters);
}

static void
initialize_dsm(CustomScanState *node, ParallelContext *context, void *memory)
{
	NnInstrumentedScan *scan = (NnInstrumentedScan *) node;
	NnSharedCounters *shared = memory;

	*shared = (NnSharedCounters){.leader_scan = scan};
	SpinLockInit(&shared->mutex);

	/* Without a segment there are no workers. */
	if (context->seg != NULL && node->ss.ps.instrument != NULL)
		on_dsm_detach(context->seg, collect_worker_counters, PointerGetDatum(shared));

	/* The executor visits a subplan once for each reference to it, and must not insert our key twice. */
	scan->methods.InitializeDSMCustomScan = NULL;
}

/* Each Gather calls this before it calls InitializeDSMCustomScan. */
static Size
estimate_dsm(CustomScanState *node, ParallelContext *context)
{
	((NnInstrumentedScan *) node)->methods.InitializeDSMCustomScan = initialize_dsm;
	return sizeof(NnSharedCounters);
}

static void
initialize_worker(CustomScanState *node, shm_toc *toc, void *memory)
{
	((NnInstrumentedScan *) node)->shared = memory;
}

static void
restore_plan(CustomScanState *node)
{
	node->ss.ps.plan = (Plan *) ((NnInstrumentedScan *) node)->plan;
}

void
nn_instrumentation_begin(NnInstrumentedScan *scan, int executor_flags)
{
	PlanState *state = &scan->node.ss.ps;

	scan->plan = castNode(CustomScan, state->plan);

	/* The leader and its workers must agree on this, so it does not depend on es_instrument. */
	if (executor_flags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA) ||
	    !(state->state->es_plannedstmt->parallelModeNeeded || IsParallelWorker()))
		return;

	CustomScan *flagged_plan = palloc(sizeof(CustomScan));

	*flagged_plan = *scan->plan;
	flagged_plan->scan.plan.parallel_aware = true;
	state->plan = &flagged_plan->scan.plan;

	scan->methods = *scan->node.methods;
	scan->methods.EstimateDSMCustomScan = estimate_dsm;
	scan->methods.InitializeWorkerCustomScan = initialize_worker;
	scan->methods.ShutdownCustomScan = restore_plan;
	scan->node.methods = &scan->methods;
}

void
nn_instrumentation_report(const NnInstrumentedScan *scan, const NnSearchCounters *counters)
{
	if (scan->shared == NULL)
		return;
	Assert(IsParallelWorker());
	SpinLockAcquire(&scan->shared->mutex);
	add_counters(&scan->shared->counters, counters);
	SpinLockRelease(&scan->shared->mutex);
}

void
nn_instrumentation_explain(const NnInstrumentedScan *scan, NnSearchCounters counters, ExplainState *state)
{
	add_counters(&counters, &scan->worker_counters);
	ExplainPropertyInteger("Exact Searches", NULL, counters.exact_searches, state);
	ExplainPropertyInteger("Lists Scanned", NULL, counters.lists_scanned, state);
	ExplainPropertyInteger("Codes Scanned", NULL, counters.codes_scanned, state);
	ExplainPropertyInteger("Sketches Read", NULL, counters.sq_codes_read, state);
	ExplainPropertyInteger("Rows Re-ranked", NULL, counters.rows_reranked, state);
}
