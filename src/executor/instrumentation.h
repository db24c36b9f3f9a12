/* Sums the custom scan's counters over parallel workers, for EXPLAIN ANALYZE. */
#ifndef NN_EXECUTOR_INSTRUMENTATION_H
#define NN_EXECUTOR_INSTRUMENTATION_H

#include "nodes/extensible.h"

#include "index/scan/search.h"

/* The first field of the custom scan's state. */
typedef struct NnInstrumentedScan
{
	CustomScanState node;
	const CustomScan *plan;
	CustomExecMethods methods;        /* node.methods in a parallel plan */
	NnSearchCounters worker_counters; /* in the leader: the sum over workers that have exited */
	struct NnSharedCounters *shared;  /* in a worker: where to add its counters */
} NnInstrumentedScan;

/* Call from BeginCustomScan, with its flags. Sets scan->plan. */
void nn_instrumentation_begin(NnInstrumentedScan *scan, int executor_flags);

/* Call from EndCustomScan. In a worker, passes `counters` to the leader. */
void nn_instrumentation_report(const NnInstrumentedScan *scan, const NnSearchCounters *counters);

/* Prints `counters`, which are this process's, plus those of the workers. */
void nn_instrumentation_explain(const NnInstrumentedScan *scan, NnSearchCounters counters,
                                struct ExplainState *state);

#endif
