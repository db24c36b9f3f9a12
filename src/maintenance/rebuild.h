/* One maintenance step on a table. */
#ifndef NN_MAINTENANCE_REBUILD_H
#define NN_MAINTENANCE_REBUILD_H

typedef enum NnMaintenanceResult
{
	NN_MAINTENANCE_NOTHING_TO_DO,
	NN_MAINTENANCE_PROGRESSED,
	NN_MAINTENANCE_BUSY, /* VACUUM or DDL holds a conflicting lock */
	NN_MAINTENANCE_LOCK_CONFLICT,
	NN_MAINTENANCE_FAILED, /* the error is in the server log */
} NnMaintenanceResult;

/*
 * Drops one orphaned index of `table` or else, if `may_rebuild`, rebuilds one index that is due. Call it
 * outside a transaction. Catches and logs errors of the step, and returns with no lock held, in
 * TopMemoryContext.
 */
NnMaintenanceResult nn_maintenance_run_step(Oid table, bool may_rebuild);

#endif
