/* A module for the TAP tests, which simulates other extensions. test/t/lib/SupportModule.pm builds it. */
#include "postgres.h"

#include <dlfcn.h>

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void run_worker_command(Datum database);

/* Runs the utility command in bgw_extra at top level. There is no portal. */
void
run_worker_command(Datum database)
{
	const char *command = MyBgworkerEntry->bgw_extra;

	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	PortalContext = AllocSetContextCreate(TopMemoryContext, "test command", ALLOCSET_DEFAULT_SIZES);
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(PortalContext);

	PlannedStmt *statement = makeNode(PlannedStmt);

	statement->commandType = CMD_UTILITY;
	statement->utilityStmt = linitial_node(RawStmt, pg_parse_query(command))->stmt;
	ProcessUtility(statement, command, false, PROCESS_UTILITY_TOPLEVEL, NULL, NULL, None_Receiver, NULL);
	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	elog(LOG, "test worker committed");
}

PG_FUNCTION_INFO_V1(start_worker);

/* Starts a worker that runs a command, and returns at once: a concurrent build would wait for the caller. */
Datum
start_worker(PG_FUNCTION_ARGS)
{
	BackgroundWorker worker = {.bgw_name = "test worker",
	                           .bgw_type = "test worker",
	                           .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
	                           .bgw_start_time = BgWorkerStart_RecoveryFinished,
	                           .bgw_restart_time = BGW_NEVER_RESTART,
	                           .bgw_library_name = "test_support",
	                           .bgw_function_name = "run_worker_command",
	                           .bgw_main_arg = ObjectIdGetDatum(MyDatabaseId)};
	const char *command = text_to_cstring(PG_GETARG_TEXT_PP(0));

	if (strlcpy(worker.bgw_extra, command, BGW_EXTRALEN) >= BGW_EXTRALEN)
		elog(ERROR, "command is longer than %d bytes", BGW_EXTRALEN - 1);
	if (!RegisterDynamicBackgroundWorker(&worker, NULL))
		elog(ERROR, "could not register a background worker");
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(get_openmp_thread_count);

/* Loads libgomp as a module that links to it would, and returns the size of the team that it would get. */
Datum
get_openmp_thread_count(PG_FUNCTION_ARGS)
{
	void *runtime = dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL);
	int (*get_max_threads)(void) = runtime != NULL ? dlsym(runtime, "omp_get_max_threads") : NULL;

	if (get_max_threads == NULL)
		elog(ERROR, "could not load libgomp: %s", dlerror());
	PG_RETURN_INT32(get_max_threads());
}
