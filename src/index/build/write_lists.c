/* Sorts the entries by list, and writes each list on consecutive pages. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"

#include "index/build/build.h"
#include "index/storage/list.h"
#include "pg/compat.h"

/* The sort's second column. */
typedef struct SortedEntry
{
	int32 vl_len_;
	NnListEntry entry;
} SortedEntry;

/* The entry that was last read from the sort. */
typedef struct SortReader
{
	NnBuildState *build;
	int list; /* INT_MAX at the end */
	SortedEntry sorted;
} SortReader;

void
nn_build_begin_lists(NnBuildState *build)
{
	TupleDesc columns = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(columns, 1, "list", INT4OID, -1, 0);
	TupleDescInitEntry(columns, 2, "entry", BYTEAOID, -1, 0);
	TupleDescFinalize(columns);
	build->input_slot = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	build->output_slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	build->entry_sort =
	    tuplesort_begin_heap(columns, 1, &(AttrNumber){1}, &(Oid){Int4LessOperator}, &(Oid){InvalidOid},
	                         &(bool){false}, maintenance_work_mem / 4, NULL, TUPLESORT_NONE);
}

void
nn_build_add_entry(NnBuildState *build, NnListId list_id, const NnListEntry *entry)
{
	Assert(list_id >= NN_LIST_OUTLIER && list_id < build->codebook.coarse_quantizer.list_count);

	const size_t entry_size =
	    nn_list_entry_get_size(nn_list_is_special(list_id) ? NN_SPECIAL_LIST_FORMAT : build->codebook.format);
	TupleTableSlot *slot = ExecClearTuple(build->input_slot);
	SortedEntry sorted;

	SET_VARSIZE(&sorted, offsetof(SortedEntry, entry) + entry_size);
	memcpy(&sorted.entry, entry, entry_size);
	slot->tts_values[0] = Int32GetDatum(list_id);
	slot->tts_values[1] = PointerGetDatum(&sorted);
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	tuplesort_puttupleslot(build->entry_sort, ExecStoreVirtualTuple(slot));
}

void
nn_build_add_special_entry(NnBuildState *build, NnListId list_id, ItemPointerData heap_tid, uint32 sq_id)
{
	NnListEntry entry;

	nn_list_entry_init_special(&entry, heap_tid, sq_id);
	nn_build_add_entry(build, list_id, &entry);
}

static void
read_next_entry(SortReader *reader)
{
	TupleTableSlot *slot = reader->build->output_slot;

	reader->list = INT_MAX;
	if (!tuplesort_gettupleslot(reader->build->entry_sort, true, false, slot, NULL))
		return;
	slot_getallattrs(slot);
	reader->list = DatumGetInt32(slot->tts_values[0]);

	const struct varlena *stored = (const struct varlena *) DatumGetPointer(slot->tts_values[1]);

	memcpy(VARDATA(&reader->sorted), VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
}

/* Appends this list's entries to the index, on at least one page. */
static NnListHead
write_list(SortReader *reader, int list, NnCodeFormat format)
{
	Assert(reader->list >= list);

	Relation index = reader->build->index;
	NnListHead list_head = {RelationGetNumberOfBlocks(index), 0};
	PGAlignedBlock page;

	for (BlockNumber block = list_head.block; block == list_head.block || reader->list == list; block++)
	{
		NnPageHeader *header = nn_page_get_header(page.data);

		CHECK_FOR_INTERRUPTS();
		nn_list_page_init(format, page.data);
		for (; reader->list == list && header->entry_count < nn_list_page_get_capacity(format);
		     read_next_entry(reader))
			nn_list_page_append_entry(format, page.data, &reader->sorted.entry);
		if (reader->list == list)
			header->next_block = block + 1;
		list_head.built_entry_count += header->entry_count;
		nn_page_append_unlogged(index, MAIN_FORKNUM, page.data);
	}
	return list_head;
}

/* A special list's first page exists already, and stays empty. */
static void
write_special_list(SortReader *reader, NnListId list_id)
{
	if (reader->list != list_id)
		return;

	const NnListHead continuation = write_list(reader, reader->list, NN_SPECIAL_LIST_FORMAT);
	Buffer buffer = nn_block_read_exclusive(reader->build->index, nn_list_get_special(list_id).head_block);

	nn_page_get_header(BufferGetPage(buffer))->next_block = continuation.block;
	MarkBufferDirty(buffer);
	UnlockReleaseBuffer(buffer);
}

void
nn_build_write_lists(NnBuildState *build)
{
	const NnCoarseQuantizer *quantizer = &build->codebook.coarse_quantizer;
	SortReader reader = {.build = build};

	nn_build_enter_phase(NN_PHASE_WRITE_LISTS, 0);
	tuplesort_performsort(build->entry_sort);
	read_next_entry(&reader);
	for (NnListId list_id = NN_LIST_OUTLIER; nn_list_is_special(list_id); list_id++)
		write_special_list(&reader, list_id);

	build->list_heads = palloc(quantizer->list_count * sizeof(NnListHead));
	for (int list = 0; list < quantizer->list_count; list++)
		build->list_heads[list] = nn_coarse_is_list_used(quantizer, list)
		                              ? write_list(&reader, list, build->codebook.format)
		                              : (NnListHead){InvalidBlockNumber, 0};
	if (reader.list != INT_MAX)
		elog(ERROR, "a vector was assigned to list %d, which is not in use", reader.list);
	tuplesort_end(build->entry_sort);
	ExecDropSingleTupleTableSlot(build->input_slot);
	ExecDropSingleTupleTableSlot(build->output_slot);
}
