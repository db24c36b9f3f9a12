/* Identifies and opens an nnembed index for an SQL function. */
#ifndef NN_INDEX_STORAGE_OPEN_H
#define NN_INDEX_STORAGE_OPEN_H

#include "utils/rel.h"

#include "pg/restricted.h"

/* Whether this access method, the relam of an index, is nnembed. */
bool nn_index_is_nnembed(Oid access_method);

/*
 * Takes AccessShareLock on the table and then on the index, which may be partitioned, and returns the open
 * index. Calls `check_privileges` before it locks anything. Returns NULL if there is no such relation, and
 * raises an error for one that is not an nnembed index.
 */
Relation nn_index_open(Oid index_oid, void (*check_privileges)(Oid table_oid));

/*
 * Starts a security-restricted operation as the index's owner, whose code its expression and predicate are.
 * Pass the result to nn_restricted_end_operation.
 */
NnSavedUserContext nn_index_switch_to_owner(Relation index);

#endif
