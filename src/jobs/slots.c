/* The shared memory slots of live job workers. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/spin.h"

#include "bgworker/shmem.h"
#include "jobs/slots.h"

typedef struct SharedSlots
{
	slock_t mutex;
	NnJobSlot slots[NN_JOB_SLOT_COUNT];
} SharedSlots;

static SharedSlots *shared;
static NnJobSlot *own_slot;

static void
initialize_slots(void *memory, bool is_new)
{
	if (is_new)
		SpinLockInit(&((SharedSlots *) memory)->mutex);
}

static void
attach_slots(void)
{
	if (shared == NULL)
		shared = nn_shmem_attach("nnembed workers", sizeof(SharedSlots), initialize_slots);
}

static void
release_slot(int exit_code, Datum unused)
{
	if (own_slot == NULL)
		return;
	SpinLockAcquire(&shared->mutex);
	own_slot->pid = 0;
	SpinLockRelease(&shared->mutex);
}

bool
nn_slots_acquire(const NnJobIdentity *identity, int limit)
{
	Assert(own_slot == NULL && limit >= 1);

	NnJobSlot *free_slot = NULL;
	int role_job_count = 0;

	attach_slots();
	on_shmem_exit(release_slot, (Datum) 0);
	SpinLockAcquire(&shared->mutex);
	for (NnJobSlot *slot = shared->slots; slot < shared->slots + NN_JOB_SLOT_COUNT; slot++)
	{
		if (slot->pid == 0)
			free_slot = slot;
		else if (slot->identity.role == identity->role ||
		         slot->identity.session_user == identity->session_user)
			role_job_count++;
	}
	if (free_slot != NULL && role_job_count < limit)
	{
		own_slot = free_slot;
		*own_slot = (NnJobSlot){.pid = MyProcPid, .identity = *identity};
	}
	SpinLockRelease(&shared->mutex);
	return own_slot != NULL;
}

void
nn_slots_report_status(const NnJobStatus *status)
{
	Assert(own_slot != NULL && own_slot->pid == MyProcPid);

	SpinLockAcquire(&shared->mutex);
	own_slot->status = *status;
	SpinLockRelease(&shared->mutex);
}

bool
nn_slots_find_worker(uint64 id, NnJobSlot *copy)
{
	bool found = false;

	attach_slots();
	SpinLockAcquire(&shared->mutex);
	for (const NnJobSlot *slot = shared->slots; slot < shared->slots + NN_JOB_SLOT_COUNT && !found; slot++)
	{
		found = slot->pid != 0 && slot->identity.id == id;
		if (found)
			*copy = *slot;
	}
	SpinLockRelease(&shared->mutex);
	return found;
}
