/*
 * Scans the table for a build. Decompressing a vector takes longer than all else that a build does with it,
 * so compressed vectors are batched and decompressed on the thread pool. That calls pglz_decompress directly
 * (NN_FAST_PATH_PARALLEL_DECOMPRESSION); the fallback is ordinary detoasting.
 */
#include "postgres.h"

#include "access/toast_compression.h"
#include "common/pg_lzcompress.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "core/base/thread_pool.h"
#include "index/build/build.h"
#include "pg/compat.h"
#include "pg/guc.h"

#define MAX_PENDING_ROWS 256
#define MAX_PENDING_BYTES (1 << 20)
#define MEMORY_BLOCK_SIZE ((Size) 2 * MAX_PENDING_BYTES)

typedef struct PendingRow
{
	NnBuildRow row;
	struct varlena *decompressed;
} PendingRow;

typedef struct TableScanState
{
	NnBuildState *build;
	NnBuildCallback callback;
	void *callback_arg;
	const NnBuildRow *current_row; /* set while the callback runs */

	/* Used only with reads_all_vectors. */
	MemoryContext vector_context;
	NnToastReader toast;
	PendingRow pending[MAX_PENDING_ROWS];
	int pending_count;
	size_t pending_bytes;
} TableScanState;

static void
row_error_callback(void *argument)
{
	const TableScanState *scan = argument;

	if (scan->current_row != NULL)
		errcontext("indexing the row with ctid (%u,%u) of table \"%s\"",
		           ItemPointerGetBlockNumberNoCheck(&scan->current_row->locator.heap_tid),
		           ItemPointerGetOffsetNumberNoCheck(&scan->current_row->locator.heap_tid),
		           RelationGetRelationName(scan->build->heap));
}

static void
process_row(TableScanState *scan, const NnBuildRow *row)
{
	scan->current_row = row;
	scan->callback(scan->callback_arg, row);
	scan->current_row = NULL;
}

/* A corrupted value stays compressed, so that detoasting reports it. */
static void
decompress_vector(void *context, int task, int worker)
{
	PendingRow *pending = &((TableScanState *) context)->pending[task];
	const char *compressed = DatumGetPointer(pending->row.value);

	if (pglz_decompress(compressed + VARHDRSZ_COMPRESSED, (int32) (VARSIZE(compressed) - VARHDRSZ_COMPRESSED),
	                    VARDATA(pending->decompressed), (int32) (VARSIZE(pending->decompressed) - VARHDRSZ),
	                    true) >= 0)
		pending->row.value = PointerGetDatum(pending->decompressed);
}

static void
process_pending_rows(TableScanState *scan)
{
	nn_parallel_for(scan->build->arena.env, scan->pending_count, decompress_vector, scan);
	for (int i = 0; i < scan->pending_count; i++)
		process_row(scan, &scan->pending[i].row);
	scan->pending_count = 0;
	scan->pending_bytes = 0;
	MemoryContextReset(scan->vector_context);
}

/* pglz, the default method, is the slow one. */
static bool
can_decompress_in_thread(const char *value)
{
	return nn_guc_use_fast_path(NN_FAST_PATH_PARALLEL_DECOMPRESSION) && VARATT_IS_COMPRESSED(value) &&
	       VARDATA_COMPRESSED_GET_COMPRESS_METHOD(value) == TOAST_PGLZ_COMPRESSION_ID &&
	       VARDATA_COMPRESSED_GET_EXTSIZE(value) < MAX_PENDING_BYTES;
}

static void
add_pending_row(TableScanState *scan, NnBuildRow row)
{
	Assert(scan->pending_count < MAX_PENDING_ROWS);

	const size_t size = VARHDRSZ + VARDATA_COMPRESSED_GET_EXTSIZE(DatumGetPointer(row.value));
	MemoryContext old_context = MemoryContextSwitchTo(scan->vector_context);
	struct varlena *decompressed = palloc(size);

	SET_VARSIZE(decompressed, size);
	row.value = datumCopy(row.value, false, -1);
	MemoryContextSwitchTo(old_context);
	scan->pending[scan->pending_count++] = (PendingRow){row, decompressed};
	scan->pending_bytes += size;
	if (scan->pending_count == MAX_PENDING_ROWS || scan->pending_bytes >= MAX_PENDING_BYTES)
		process_pending_rows(scan);
}

static void
scan_callback(Relation index, ItemPointer tid, Datum *values, bool *is_null, bool is_alive, void *argument)
{
	TableScanState *scan = argument;
	NnBuildRow row = {
	    .locator.heap_tid = *tid, .value = values[0], .is_null = is_null[0], .is_alive = is_alive};
	const bool needs_vector = scan->vector_context != NULL && !row.is_null;

	if (needs_vector)
		row.value = nn_toast_locate_and_read(&scan->toast, row.value, &row.locator.toast_tid);
	if (needs_vector && can_decompress_in_thread(DatumGetPointer(row.value)))
		add_pending_row(scan, row);
	else
		process_row(scan, &row);
	if (row.value != values[0])
		pfree(DatumGetPointer(row.value));
}

double
nn_build_scan_table(NnBuildState *build, bool reads_all_vectors, NnBuildCallback callback, void *callback_arg)
{
	NnBufferHints buffer_hints = nn_buffer_hints_create(CurrentMemoryContext);
	TableScanState scan = {build, callback, callback_arg,
	                       .toast = nn_toast_begin(build->heap, &buffer_hints)};
	ErrorContextCallback error_context = {error_context_stack, row_error_callback, &scan};

	if (reads_all_vectors)
		scan.vector_context =
		    GenerationContextCreate(CurrentMemoryContext, "nnembed build vectors", MEMORY_BLOCK_SIZE,
		                            MEMORY_BLOCK_SIZE, MEMORY_BLOCK_SIZE);
	error_context_stack = &error_context;

	/* Starting at the first block makes the sample, and so the whole index, repeatable. */
	const double row_count = table_index_build_scan(build->heap, build->index, build->index_info, false, true,
	                                                scan_callback, &scan, NULL);

	if (reads_all_vectors)
	{
		process_pending_rows(&scan);
		MemoryContextDelete(scan.vector_context);
	}
	error_context_stack = error_context.previous;
	nn_toast_end(&scan.toast);
	return row_count;
}
