/*
 * Allocates named structures from the spare space in PostgreSQL's main shared memory segment.
 *
 * GetNamedDSMSegment (PostgreSQL 17) does not suit these structures. It creates and maps segments in each
 * backend, so any backend can fail at any time, and only a subtransaction abort would clean up after that; a
 * search must neither fail nor start one. Its segments are detached before on_shmem_exit callbacks run. And
 * backends with the 0.1.0 library look for the job slots in the main segment.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "bgworker/shmem.h"

void *
nn_shmem_attach(const char *name, size_t size, NnShmemInitCallback initialize)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);

	void *memory = ShmemInitStruct(name, size, &found);

	if (!found)
		memset(memory, 0, size);
	initialize(memory, !found);
	LWLockRelease(AddinShmemInitLock);
	return memory;
}

void *
nn_shmem_try_attach(const char *name, size_t size, NnShmemInitCallback initialize)
{
	MemoryContext old_context = CurrentMemoryContext;
	const uint32 holdoff_count = InterruptHoldoffCount;
	void *volatile memory = NULL;

	PG_TRY();
	{
		memory = nn_shmem_attach(name, size, initialize);
	}
	PG_CATCH();
	{
		/* From PostgreSQL 19, ShmemInitStruct also fails with a private LWLock held. */
		LWLockReleaseAll();
		InterruptHoldoffCount = holdoff_count;
		MemoryContextSwitchTo(old_context);
		FlushErrorState();
	}
	PG_END_TRY();
	return memory;
}
