/* Limits and starts maintenance workers. */
#include "postgres.h"

#include "bgworker/bgworker.h"
#include "maintenance/launcher.h"

/* A registered worker that has not claimed its slot after this long is assumed to have failed. */
#define STARTUP_TIMEOUT_USECS (10 * USECS_PER_SEC)

/* The minimum time from a failure to the next launch. */
#define RELAUNCH_DELAY_USECS USECS_PER_SEC

NnWorkerSlot *
nn_launcher_find_slot(NnLauncher *launcher, Oid database)
{
	for (int i = 0; i < NN_MAX_MAINTENANCE_WORKERS; i++)
		if (launcher->slots[i].database == database)
			return &launcher->slots[i];
	return NULL;
}

/* Returns the slot of `database` if no worker has claimed it yet. */
static NnWorkerSlot *
find_reservation(NnLauncher *launcher, Oid database)
{
	NnWorkerSlot *slot = nn_launcher_find_slot(launcher, database);

	return slot != NULL && slot->expires_at != DT_NOEND ? slot : NULL;
}

void
nn_launcher_expire_reservations(NnLauncher *launcher, TimestampTz now)
{
	for (int i = 0; i < NN_MAX_MAINTENANCE_WORKERS; i++)
		if (launcher->slots[i].expires_at < now)
			nn_launcher_release_slot(&launcher->slots[i]);
}

bool
nn_launcher_can_launch(NnLauncher *launcher, TimestampTz now)
{
	return nn_launcher_find_slot(launcher, InvalidOid) != NULL && now >= launcher->next_launch_at;
}

void
nn_launcher_reserve_slot(NnLauncher *launcher, Oid database, TimestampTz now)
{
	Assert(nn_launcher_can_launch(launcher, now) && nn_launcher_find_slot(launcher, database) == NULL);

	*nn_launcher_find_slot(launcher, InvalidOid) =
	    (NnWorkerSlot){.database = database, .expires_at = now + STARTUP_TIMEOUT_USECS};
}

void
nn_launcher_start_worker(NnLauncher *launcher, LWLock *lock, Oid database, TimestampTz now)
{
	Assert(OidIsValid(database) && !LWLockHeldByMe(lock));

	if (nn_bgworker_register("nnembed upkeep", "nn_upkeep_main", ObjectIdGetDatum(database), NULL))
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);

	NnWorkerSlot *slot = find_reservation(launcher, database);

	if (slot != NULL)
		nn_launcher_release_slot(slot);
	nn_launcher_delay_launch(launcher, now);
	LWLockRelease(lock);
}

NnWorkerSlot *
nn_launcher_claim_slot(NnLauncher *launcher, Oid database)
{
	NnWorkerSlot *slot = find_reservation(launcher, database);

	if (slot != NULL)
		slot->expires_at = DT_NOEND;
	return slot;
}

void
nn_launcher_release_slot(NnWorkerSlot *slot)
{
	*slot = (NnWorkerSlot){0};
}

void
nn_launcher_delay_launch(NnLauncher *launcher, TimestampTz now)
{
	launcher->next_launch_at = now + RELAUNCH_DELAY_USECS;
}
