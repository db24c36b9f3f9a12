/* Reassembles a TOASTed vector from consecutive chunks. */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/toast_internals.h"
#include "utils/fmgroids.h"

#include "index/heap/heap_block.h"
#include "index/heap/toast.h"
#include "pg/compat.h"
#include "pg/guc.h"

/* No indexable vector is larger. */
#define MAX_VALUE_BYTES (1 << 18)

/* The columns of every TOAST table. */
enum
{
	CHUNK_ID = 1,
	CHUNK_SEQUENCE,
	CHUNK_DATA
};

static SnapshotData toast_snapshot = {.snapshot_type = SNAPSHOT_TOAST};

typedef struct ReassemblyState
{
	Oid value_id;
	int32 chunk_count; /* appended so far */
	char *cursor;      /* where the next chunk's data goes */
	const char *end;
} ReassemblyState;

NnToastReader
nn_toast_begin(Relation heap, NnBufferHints *hints)
{
	const bool use_fast_path =
	    heap->rd_tableam == GetHeapamTableAmRoutine() && nn_guc_use_fast_path(NN_FAST_PATH_TOAST_READ);

	return (NnToastReader){.oid = use_fast_path ? heap->rd_rel->reltoastrelid : InvalidOid,
	                       .buffer_hints = hints};
}

void
nn_toast_end(NnToastReader *reader)
{
	if (reader->index != NULL)
		index_close(reader->index, AccessShareLock);
	if (reader->relation != NULL)
		table_close(reader->relation, AccessShareLock);
}

/* Returns whether the value is in the reader's TOAST table. If so, sets `pointer` and opens the table. */
static bool
prepare_read(NnToastReader *reader, Datum value, varatt_external *pointer)
{
	if (!OidIsValid(reader->oid) || !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
		return false;
	VARATT_EXTERNAL_GET_POINTER(*pointer, DatumGetPointer(value));
	if (pointer->va_toastrelid != reader->oid || VARATT_EXTERNAL_GET_EXTSIZE(*pointer) > MAX_VALUE_BYTES)
		return false;
	if (reader->relation == NULL)
		reader->relation = table_open(reader->oid, AccessShareLock);
	nn_buffer_hints_allocate(reader->buffer_hints, reader->relation);
	return true;
}

/* Returns InvalidBuffer if the TOAST table has no such block. */
static Buffer
try_pin_page(NnToastReader *reader, BlockNumber block)
{
	Buffer buffer = nn_buffer_hints_try_pin(reader->buffer_hints, reader->relation, block);

	if (buffer == InvalidBuffer && nn_heap_block_exists(reader->relation, &reader->known_block_count, block))
	{
		buffer = ReadBuffer(reader->relation, block);
		nn_buffer_hints_record(reader->buffer_hints, block, buffer);
	}
	return buffer;
}

/* Appends the tuple at `tid` of the locked page, if it is the value's next chunk. Returns whether it was. */
static bool
append_chunk(const NnToastReader *reader, Buffer buffer, ItemPointerData tid, ReassemblyState *state)
{
	Page page = BufferGetPage(buffer);
	TupleDesc descriptor = RelationGetDescr(reader->relation);
	bool is_null;

	if (tid.ip_posid > PageGetMaxOffsetNumber(page) || !ItemIdIsNormal(PageGetItemId(page, tid.ip_posid)))
		return false;

	ItemId item = PageGetItemId(page, tid.ip_posid);
	HeapTupleData tuple = {ItemIdGetLength(item), tid, reader->oid,
	                       (HeapTupleHeader) PageGetItem(page, item)};

	if (DatumGetObjectId(heap_getattr(&tuple, CHUNK_ID, descriptor, &is_null)) != state->value_id ||
	    DatumGetInt32(heap_getattr(&tuple, CHUNK_SEQUENCE, descriptor, &is_null)) != state->chunk_count ||
	    !HeapTupleSatisfiesVisibility(&tuple, &toast_snapshot, buffer))
		return false;

	const char *data = DatumGetPointer(heap_getattr(&tuple, CHUNK_DATA, descriptor, &is_null));

	if (is_null || VARATT_IS_EXTENDED(data) ||
	    VARSIZE(data) - VARHDRSZ > (size_t) (state->end - state->cursor))
		return false;
	memcpy(state->cursor, VARDATA(data), VARSIZE(data) - VARHDRSZ);
	state->cursor += VARSIZE(data) - VARHDRSZ;
	state->chunk_count++;
	return true;
}

/* Appends the chunks on one page from `tid`, and advances `tid` past them. Returns false if there are none.
 */
static bool
append_page_chunks(NnToastReader *reader, ItemPointer tid, ReassemblyState *state)
{
	const Buffer buffer = try_pin_page(reader, ItemPointerGetBlockNumber(tid));
	const int32 old_chunk_count = state->chunk_count;

	if (buffer == InvalidBuffer)
		return false;
	nn_heap_prune_page(reader->relation, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	while (state->cursor < state->end && append_chunk(reader, buffer, *tid, state))
		tid->ip_posid++;
	if (state->cursor < state->end || tid->ip_posid > PageGetMaxOffsetNumber(BufferGetPage(buffer)))
		ItemPointerSet(tid, ItemPointerGetBlockNumber(tid) + 1, FirstOffsetNumber);
	UnlockReleaseBuffer(buffer);
	return state->chunk_count > old_chunk_count;
}

/* Returns NULL unless all the value's chunks are consecutive from `tid`. */
static struct varlena *
reassemble_value(NnToastReader *reader, const varatt_external *pointer, ItemPointerData tid)
{
	if (!ItemPointerIsValid(&tid))
		return NULL;

	const size_t size = VARHDRSZ + VARATT_EXTERNAL_GET_EXTSIZE(*pointer);
	struct varlena *reassembled = palloc(size);
	ReassemblyState state = {.value_id = pointer->va_valueid,
	                         .cursor = (char *) reassembled + VARHDRSZ,
	                         .end = (char *) reassembled + size};

	while (state.cursor < state.end)
		if (!append_page_chunks(reader, &tid, &state))
		{
			pfree(reassembled);
			return NULL;
		}
	if (VARATT_EXTERNAL_IS_COMPRESSED(*pointer))
		SET_VARSIZE_COMPRESSED(reassembled, size);
	else
		SET_VARSIZE(reassembled, size);
	reader->next_tid = tid;
	return reassembled;
}

Datum
nn_toast_read(NnToastReader *reader, Datum value, ItemPointerData toast_tid)
{
	varatt_external pointer;

	if (!ItemPointerIsValid(&toast_tid) || !prepare_read(reader, value, &pointer))
		return value;

	struct varlena *reassembled = reassemble_value(reader, &pointer, toast_tid);

	return reassembled != NULL ? PointerGetDatum(reassembled) : value;
}

/* Searches the TOAST table's B-tree. Returns an invalid TID if the value has no chunk. */
static ItemPointerData
find_first_chunk(NnToastReader *reader, Oid value_id)
{
	ItemPointerData tid = {0};
	ScanKeyData key;

	if (reader->index == NULL)
		reader->index = index_open(toast_get_valid_index(reader->oid, AccessShareLock), AccessShareLock);
	ScanKeyInit(&key, CHUNK_ID, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value_id));

	SysScanDesc scan = systable_beginscan_ordered(reader->relation, reader->index, &toast_snapshot, 1, &key);
	HeapTuple first_chunk = systable_getnext_ordered(scan, ForwardScanDirection);

	if (first_chunk != NULL)
		tid = first_chunk->t_self;
	systable_endscan_ordered(scan);
	return tid;
}

Datum
nn_toast_locate_and_read(NnToastReader *reader, Datum value, ItemPointer toast_tid)
{
	varatt_external pointer;

	*toast_tid = (ItemPointerData){0};
	if (!prepare_read(reader, value, &pointer))
		return value;

	ItemPointerData tid = reader->next_tid;
	struct varlena *reassembled = reassemble_value(reader, &pointer, tid);

	if (reassembled == NULL)
	{
		tid = find_first_chunk(reader, pointer.va_valueid);
		reassembled = reassemble_value(reader, &pointer, tid);
	}
	if (reassembled == NULL)
		return value;
	*toast_tid = tid;
	return PointerGetDatum(reassembled);
}
