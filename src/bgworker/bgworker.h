/* Registration and process setup for every kind of nnembed background worker. */
#ifndef NN_BGWORKER_BGWORKER_H
#define NN_BGWORKER_BGWORKER_H

#include "postmaster/bgworker.h"

/*
 * Asks the postmaster for a worker that calls `function_name(argument)`, may connect to a database, and is
 * never restarted. `backend_type` appears in pg_stat_activity. If `handle` is not NULL, it receives a
 * palloc'd handle, and this process's latch is set when the worker starts and stops. Returns false if
 * max_worker_processes is reached. Does not wait for the worker.
 *
 * The worker loads the installed library, which can be newer than the caller's. Entry functions must
 * therefore keep their names and the meaning of their argument.
 */
bool nn_bgworker_register(const char *backend_type, const char *function_name, Datum argument,
                          BackgroundWorkerHandle **handle);

/*
 * Sleeps until the latch is set or `timeout_ms` has passed, and then checks for interrupts. Exits if the
 * postmaster has died.
 */
void nn_bgworker_sleep(int timeout_ms);

/*
 * Overrides, for the session, the GUCs that could cause a lock timeout, a transaction timeout or a
 * serialization failure in a worker.
 */
void nn_bgworker_override_gucs(void);

#endif
