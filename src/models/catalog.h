/*
 * Named models. Each is a one-row table in the schema nnembed_store, so PostgreSQL itself handles ownership,
 * GRANT, DROP ROLE and pg_dump. Locks on these tables are held until the end of the transaction.
 */
#ifndef NN_MODELS_CATALOG_H
#define NN_MODELS_CATALOG_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

#define NN_STORE_SCHEMA "nnembed_store"

typedef struct NnStoredModel
{
	Datum reducer; /* may be toasted: use it under the same active snapshot */
	TimestampTz saved_at;
} NnStoredModel;

/*
 * Returns the encoded model `name`, detoasted in the current memory context. Returns NULL if there is none,
 * or if the current user may not read it, which sets `is_denied`. Needs no active snapshot.
 */
bytea *nn_catalog_find_model(const char *name, bool *is_denied);

/* For use in ereport: adds a hint with the GRANT that the current user lacks on model `name`. */
int nn_catalog_errhint_grant(const char *name);

/* Whether an open relation, in any schema, has the kind, access method and column types of a model table. */
bool nn_catalog_is_model_table(Relation relation);

/* Whether this backend appears to be restoring a dump. Any role can make it true. */
bool nn_catalog_is_restoring(void);

/*
 * Returns the model that the active snapshot sees, or else the latest committed one, under AccessShareLock.
 * Raises an error if it does not exist or the current user may not read it.
 */
NnStoredModel nn_catalog_get_model(const char *name);

/* The same for the OID of a model table, but returns false instead of raising those errors. */
bool nn_catalog_try_get_model(Oid table, NnStoredModel *stored);

/* Raises an error unless the current user may save under this name, and locks the name until commit. */
void nn_catalog_reserve_name(const char *name);

/*
 * Creates the model, or replaces it and keeps its owner and grants. Takes the lock and raises the errors of
 * nn_catalog_reserve_name. Needs an active snapshot.
 */
void nn_catalog_save_model(const char *name, Datum reducer);

/* Drops the model's table. Raises an error if it does not exist or the current user does not own it. */
void nn_catalog_drop_model(const char *name);

#endif
