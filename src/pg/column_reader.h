/*
 * Reads a column of vectors for training or evaluation. It runs an SQL query as the current user, so
 * privileges and row-level security apply.
 */
#ifndef NN_PG_COLUMN_READER_H
#define NN_PG_COLUMN_READER_H

/* Contains no pointer, so that it can be copied to a background worker. */
typedef struct NnSourceColumn
{
	Oid table;
	NameData column;
} NnSourceColumn;

/*
 * Receives one non-NULL vector, in a memory context that is reset after the call. `fraction` estimates the
 * part of the table that has been read, and stays 0 if the table's row count is unknown.
 */
typedef void (*NnVectorCallback)(void *callback_arg, Datum vector, double fraction);

/*
 * Checks that a background worker could read the column: raises an error for a missing or temporary relation,
 * a missing column, a wrong type or a missing privilege. Passes the first few vectors to `callback` if they
 * are cheap to read. Holds AccessShareLock on `table` until the end of the transaction.
 */
NnSourceColumn nn_column_check_source(Oid table, const char *column, NnVectorCallback callback,
                                      void *callback_arg);

/*
 * Passes every non-NULL vector to `callback`, with parallel and synchronized scans disabled so that the order
 * is repeatable. Holds AccessShareLock on `table` until the end of the transaction.
 */
void nn_column_read_vectors(Oid table, const char *column, NnVectorCallback callback, void *callback_arg);

#endif
