/*
 * Cancels the worker's statement as soon as another process waits for one of its locks. PostgreSQL does that
 * only for autovacuum, and REINDEX has no hook in its waits, so a timer polls the locks.
 */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/inval.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "maintenance/lock_conflict.h"
#include "pg/compat.h"

/* Far below deadlock_timeout, so that in a deadlock the worker is canceled before the other process fails. */
#define POLL_INTERVAL_MS 10

/* The database, the table, and an index with its replacement. */
#define MAX_LOCKS 4

static const volatile LOCK *volatile locks[MAX_LOCKS];
static volatile sig_atomic_t lock_count;
static volatile sig_atomic_t has_conflict;
static TimeoutId timeout_id = MAX_TIMEOUTS;

/*
 * A signal handler, so it reads without the lock manager's partition locks. The entry of a held lock does not
 * move, and a stale waitMask only delays detection until the next poll.
 */
static void
poll_for_waiters(void)
{
	for (int i = 0; i < lock_count; i++)
		if (locks[i]->waitMask != 0)
			has_conflict = QueryCancelPending = InterruptPending = true;
}

static bool
try_lock_and_poll(const LOCKTAG *tag, LOCKMODE mode)
{
	LOCALLOCK *local_lock;

	if (lock_count == MAX_LOCKS)
		elog(ERROR, "too many locks to poll for conflicts");
	if (nn_try_session_lock(tag, mode, &local_lock) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	locks[lock_count] = local_lock->lock;
	lock_count++;
	if (timeout_id == MAX_TIMEOUTS)
		timeout_id = RegisterTimeout(USER_TIMEOUT, poll_for_waiters);
	enable_timeout_every(timeout_id, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), POLL_INTERVAL_MS),
	                     POLL_INTERVAL_MS);
	return true;
}

bool
nn_conflict_try_lock_database(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	return try_lock_and_poll(&tag, RowExclusiveLock);
}

bool
nn_conflict_try_lock_relation(Oid relation)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation);
	if (!try_lock_and_poll(&tag, ShareUpdateExclusiveLock))
		return false;
	AcceptInvalidationMessages();
	return true;
}

bool
nn_conflict_can_lock_database(void)
{
	const bool is_locked = nn_conflict_try_lock_database();
	const bool had_waiter = nn_conflict_stop_polling();

	nn_conflict_release_locks();
	return is_locked && !had_waiter;
}

bool
nn_conflict_stop_polling(void)
{
	lock_count = 0;
	if (timeout_id != MAX_TIMEOUTS)
		disable_timeout(timeout_id, false);

	const bool was_canceled = has_conflict;

	if (was_canceled)
		has_conflict = QueryCancelPending = false;
	return was_canceled;
}

void
nn_conflict_release_locks(void)
{
	Assert(lock_count == 0);

	LockReleaseSession(DEFAULT_LOCKMETHOD);
}
