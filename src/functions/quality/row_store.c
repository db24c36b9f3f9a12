/* An append-only array of vectors that spills to a temporary file. */
#include "postgres.h"

#include "miscadmin.h"

#include "functions/quality/row_store.h"
#include "pg/vector_arg.h"

/* Keeps row indexes well within the range of int. */
#define MAX_ROWS 1000000000

static size_t
get_row_size(const NnRowStore *store)
{
	return nn_vector_get_byte_size((NnVector){.dims = store->dims, .is_float8 = store->is_float8});
}

/* Adds capacity for another row: doubles the buffer, or spills to a file if that would exceed work_mem. */
static void
grow_store(NnRowStore *store)
{
	MemoryContext old_context = MemoryContextSwitchTo(store->context);
	size_t used_bytes = store->count * get_row_size(store);

	if (store->count == 0)
		store->buffer = palloc(store->buffer_size = get_row_size(store));
	else if (2 * used_bytes <= (size_t) work_mem * 1024)
		store->buffer = repalloc_huge(store->buffer, store->buffer_size = 2 * used_bytes);
	else
	{
		store->file = BufFileCreateTemp(false);
		store->file_row = -1;
		BufFileWrite(store->file, store->buffer, used_bytes);
		store->buffer = repalloc(store->buffer, store->buffer_size = get_row_size(store));
	}
	MemoryContextSwitchTo(old_context);
}

void
nn_row_store_add(NnRowStore *store, NnVector vector)
{
	if (store->count == 0)
	{
		store->dims = vector.dims;
		store->is_float8 = vector.is_float8;
	}
	nn_vector_check_dims(vector, store->dims);
	if (store->count == MAX_ROWS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("cannot measure more than %d rows", MAX_ROWS), errhint("Use TABLESAMPLE."));

	size_t row_size = get_row_size(store);

	Assert(vector.is_float8 == store->is_float8);
	Assert(store->file != NULL || store->count * row_size <= store->buffer_size);
	if (store->file == NULL && store->count * row_size == store->buffer_size)
		grow_store(store);
	if (store->file != NULL)
		BufFileWrite(store->file, unconstify(void *, vector.values), row_size);
	else
		memcpy(store->buffer + store->count * row_size, vector.values, row_size);
	store->count++;
}

NnVector
nn_row_store_get(NnRowStore *store, int row)
{
	Assert(row >= 0 && row < store->count);

	size_t row_size = get_row_size(store);

	if (store->file == NULL)
		return (NnVector){store->buffer + row * row_size, store->dims, store->is_float8};
	if ((row != store->file_row && BufFileSeek(store->file, 0, (off_t) (row * row_size), SEEK_SET) != 0) ||
	    BufFileRead(store->file, store->buffer, row_size) != row_size)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
		        errmsg("could not read a vector back from a temporary file"));
	store->file_row = row + 1;
	return (NnVector){store->buffer, store->dims, store->is_float8};
}

void
nn_row_store_clear(NnRowStore *store)
{
	if (store->file != NULL)
		BufFileClose(store->file);
	if (store->buffer != NULL)
		pfree(store->buffer);
	*store = (NnRowStore){.context = store->context};
}

static NnVector
fetch_row(void *stores, NnSpace space, int row)
{
	return nn_row_store_get((NnRowStore *) stores + space, row);
}

NnPairedRows
nn_row_store_get_paired_rows(NnRowStore *stores)
{
	Assert(stores[NN_SPACE_ORIGINAL].count == stores[NN_SPACE_REDUCED].count);

	return (NnPairedRows){stores[NN_SPACE_ORIGINAL].count,
	                      {stores[NN_SPACE_ORIGINAL].dims, stores[NN_SPACE_REDUCED].dims},
	                      stores,
	                      fetch_row};
}
