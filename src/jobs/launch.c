/* The launching backend's and the worker's sides of starting a job. README.md describes the protocol. */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "bgworker/bgworker.h"
#include "jobs/launch.h"
#include "jobs/slots.h"

/* A worker that has just finished holds its slots until it exits, so a launch that finds none is retried. */
#define MAX_LAUNCH_ATTEMPTS 10
#define RETRY_DELAY_MS 30

/*
 * The start of a DSM segment that exists only during the launch. The payload and the serialized GUC state
 * follow. The worker may run a newer library than the launching backend, so this layout must not change.
 */
typedef struct LaunchArgs
{
	pg_atomic_uint32 result; /* an NnLaunchResult; NN_LAUNCH_FAILED until the worker sets it */
	Latch *launcher_latch;
	NnJobIdentity identity;
	int role_limit;
	Oid database;
	Oid login_role;
	TransactionId xid;
	size_t guc_state_offset;
} LaunchArgs;

#define PAYLOAD_OFFSET MAXALIGN(sizeof(LaunchArgs))

/* The worker's private copy of the segment. */
static LaunchArgs *launch_args;
static int guc_nest_level;

int
nn_job_get_role_limit(void)
{
	return Max(Min(max_worker_processes, NN_JOB_SLOT_COUNT) / 2, 1);
}

static dsm_segment *
create_launch_segment(const NnLaunchRequest *request)
{
	size_t guc_state_offset = PAYLOAD_OFFSET + MAXALIGN(request->payload_size);
	size_t guc_state_size = EstimateGUCStateSpace();
	dsm_segment *segment = dsm_create(guc_state_offset + guc_state_size, 0);
	char *base = dsm_segment_address(segment);

	*(LaunchArgs *) base =
	    (LaunchArgs){.launcher_latch = MyLatch,
	                 .identity = {request->id, GetUserId(), GetSessionUserId()},
	                 .role_limit = superuser() ? NN_JOB_SLOT_COUNT : nn_job_get_role_limit(),
	                 .database = MyDatabaseId,
	                 .login_role = GetAuthenticatedUserId(),
	                 .xid = GetCurrentTransactionId(),
	                 .guc_state_offset = guc_state_offset};
	memcpy(base + PAYLOAD_OFFSET, request->payload, request->payload_size);
	SerializeGUCState(guc_state_size, base + guc_state_offset);
	return segment;
}

static NnLaunchResult
try_launch_worker(const NnLaunchRequest *request, dsm_segment *segment)
{
	LaunchArgs *shared_args = dsm_segment_address(segment);
	BackgroundWorkerHandle *handle;

	pg_atomic_init_u32(&shared_args->result, NN_LAUNCH_FAILED);
	if (!nn_bgworker_register(request->backend_type, request->function_name,
	                          UInt32GetDatum(dsm_segment_handle(segment)), &handle))
		return NN_LAUNCH_NO_SLOT;
	for (;;)
	{
		pid_t pid;
		bool has_exited = GetBackgroundWorkerPid(handle, &pid) == BGWH_STOPPED;
		NnLaunchResult result = pg_atomic_read_u32(&shared_args->result);

		if (has_exited || result == NN_LAUNCH_STARTED)
			return result;
		nn_bgworker_sleep(1000);
	}
}

NnLaunchResult
nn_job_launch_worker(const NnLaunchRequest *request)
{
	dsm_segment *segment = create_launch_segment(request);
	NnLaunchResult result = try_launch_worker(request, segment);

	for (int attempt = 1; attempt < MAX_LAUNCH_ATTEMPTS; attempt++)
	{
		if (result == NN_LAUNCH_STARTED || result == NN_LAUNCH_FAILED)
			break;
		pg_usleep(RETRY_DELAY_MS * 1000L);
		CHECK_FOR_INTERRUPTS();
		result = try_launch_worker(request, segment);
	}
	dsm_detach(segment);
	return result;
}

const void *
nn_job_attach_worker(Datum argument)
{
	Assert(launch_args == NULL);

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	dsm_segment *segment = dsm_attach(DatumGetUInt32(argument));

	if (segment == NULL)
		proc_exit(0);

	LaunchArgs *shared_args = dsm_segment_address(segment);

	if (!nn_slots_acquire(&shared_args->identity, shared_args->role_limit))
	{
		pg_atomic_write_u32(&shared_args->result, shared_args->role_limit < NN_JOB_SLOT_COUNT
		                                              ? NN_LAUNCH_ROLE_LIMIT
		                                              : NN_LAUNCH_NO_SLOT);
		proc_exit(0);
	}
	launch_args = MemoryContextAlloc(TopMemoryContext, dsm_segment_map_length(segment));
	memcpy(launch_args, shared_args, dsm_segment_map_length(segment));
	BackgroundWorkerInitializeConnectionByOid(launch_args->database, launch_args->login_role, 0);
	pg_atomic_write_u32(&shared_args->result, NN_LAUNCH_STARTED);
	SetLatch(launch_args->launcher_latch);
	dsm_detach(segment);
	return (char *) launch_args + PAYLOAD_OFFSET;
}

bool
nn_job_wait_for_commit(void)
{
	Assert(launch_args != NULL && TransactionIdIsValid(launch_args->xid));

	nn_bgworker_override_gucs();
	StartTransactionCommand();
	XactLockTableWait(launch_args->xid, NULL, NULL, XLTW_None);

	bool committed = TransactionIdDidCommit(launch_args->xid);

	CommitTransactionCommand();
	if (committed)
	{
		/* A new transaction sees the roles and schemas that the launching transaction created. */
		StartTransactionCommand();
		RestoreGUCState((char *) launch_args + launch_args->guc_state_offset);
		nn_bgworker_override_gucs();
		CommitTransactionCommand();
	}
	return committed;
}

void
nn_job_begin_transaction(bool read_only)
{
	Assert(launch_args != NULL && !IsTransactionOrTransactionBlock());

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	XactReadOnly = read_only;
	PushActiveSnapshot(GetTransactionSnapshot());
	SetUserIdAndSecContext(launch_args->identity.role,
	                       SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	guc_nest_level = NewGUCNestLevel();
}

/* The user ID stays in effect through the commit, so that deferred triggers do not run as the login role. */
void
nn_job_commit_transaction(void)
{
	Assert(InSecurityRestrictedOperation() && GetUserId() == launch_args->identity.role);

	AtEOXact_GUC(false, guc_nest_level);
	PopActiveSnapshot();
	CommitTransactionCommand();
	SetUserIdAndSecContext(launch_args->identity.role, 0);
}
