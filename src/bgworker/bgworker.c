/* Registration and process setup for every kind of nnembed background worker. */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/guc.h"

#include "bgworker/bgworker.h"

bool
nn_bgworker_register(const char *backend_type, const char *function_name, Datum argument,
                     BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
	                           .bgw_start_time = BgWorkerStart_RecoveryFinished,
	                           .bgw_restart_time = BGW_NEVER_RESTART,
	                           .bgw_library_name = "nnembed",
	                           .bgw_main_arg = argument,
	                           .bgw_notify_pid = handle != NULL ? MyProcPid : 0};

	strlcpy(worker.bgw_name, backend_type, sizeof(worker.bgw_name));
	strlcpy(worker.bgw_type, backend_type, sizeof(worker.bgw_type));
	strlcpy(worker.bgw_function_name, function_name, sizeof(worker.bgw_function_name));
	return RegisterDynamicBackgroundWorker(&worker, handle);
}

void
nn_bgworker_sleep(int timeout_ms)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout_ms, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

void
nn_bgworker_override_gucs(void)
{
	SetConfigOption("default_transaction_isolation", "read committed", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("lock_timeout", "0", PGC_USERSET, PGC_S_SESSION);
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_USERSET, PGC_S_SESSION);
}
