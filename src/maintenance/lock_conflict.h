/* Session locks that cancel the worker's statement as soon as another process waits for them. */
#ifndef NN_MAINTENANCE_LOCK_CONFLICT_H
#define NN_MAINTENANCE_LOCK_CONFLICT_H

/*
 * Locks the database against being dropped, renamed or copied, and starts polling for waiters. Returns false
 * if it would have to wait.
 */
bool nn_conflict_try_lock_database(void);

/* The same for ShareUpdateExclusiveLock on `relation`, which conflicts with VACUUM and DDL. */
bool nn_conflict_try_lock_relation(Oid relation);

/* Returns false while the database is being dropped, renamed or copied. The caller must hold no lock. */
bool nn_conflict_can_lock_database(void);

/*
 * Stops polling, clears a pending cancel that it caused, and returns whether it found a waiter. Call it
 * before aborting a transaction, which releases the locks.
 */
bool nn_conflict_stop_polling(void);

/* Releases all session locks. Call it after nn_conflict_stop_polling. */
void nn_conflict_release_locks(void);

#endif
