/* An append-only array of vectors of equal dimensions. Beyond work_mem it spills to a temporary file. */
#ifndef NN_FUNCTIONS_QUALITY_ROW_STORE_H
#define NN_FUNCTIONS_QUALITY_ROW_STORE_H

#include "storage/buffile.h"

#include "core/quality/quality.h"

/* Initialize as `NnRowStore store = {.context = context};`. Only the backend's own thread may use it. */
typedef struct NnRowStore
{
	MemoryContext context;
	int count;
	int dims;
	bool is_float8;
	char *buffer; /* every row, or after spilling, the last one read */
	size_t buffer_size;
	BufFile *file; /* NULL until the store spills */
	int file_row;  /* the row at the file's position, or -1 before the first read */
} NnRowStore;

/*
 * Appends a copy of `vector`. All vectors must have the same element type, and must be added before any is
 * read. Raises an error if its dimensions differ from the first vector's, or if the store is at its row
 * limit.
 */
void nn_row_store_add(NnRowStore *store, NnVector vector);

/*
 * Returns the row at a 0-based index, valid until the next call on this store. Raises an error if I/O fails.
 */
NnVector nn_row_store_get(NnRowStore *store, int row);

/* Frees the rows and closes the file. The store can then be filled again. */
void nn_row_store_clear(NnRowStore *store);

/* Returns the core's view of `stores`, which has one store for each NnSpace, all with the same row count. */
NnPairedRows nn_row_store_get_paired_rows(NnRowStore *stores);

#endif
