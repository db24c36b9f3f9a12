/* Reads, validates and updates the metapage. */
#include "postgres.h"

#include "access/xlog.h"

#include "core/model/model.h"
#include "index/storage/block_reader.h"
#include "index/storage/metapage.h"
#include "index/storage/sq_layout.h"

/* Checks each field that sizes an array or bounds an iteration. */
static bool
is_meta_valid(const NnMeta *meta)
{
	/* Read as bytes, because a corrupted page can hold values that a bool cannot. */
	const uint8 dims_fixed = *(const uint8 *) &meta->dims_fixed;
	const uint8 trained = *(const uint8 *) &meta->trained;

	return meta->magic == NN_INDEX_MAGIC && meta->metric >= NN_METRIC_L2 &&
	       meta->metric <= NN_METRIC_INNER_PRODUCT && trained <= dims_fixed && dims_fixed <= 1 &&
	       meta->dims >= dims_fixed && meta->dims <= NN_MAX_DIMS &&
	       meta->lists_start >= NN_FIXED_BLOCK_COUNT && meta->codebook_start >= meta->lists_start &&
	       meta->built_end >= meta->codebook_start && trained == (meta->built_end > meta->codebook_start) &&
	       meta->method >= 0 && meta->method <= NN_METHOD_LAST &&
	       (meta->sq_bits == 0 || (trained && nn_sq_layout_is_valid(meta->dims, meta->sq_bits)));
}

void
nn_meta_read_with_hints(Relation index, const NnBufferHints *hints, NnMeta *meta)
{
	Buffer buffer = nn_block_read(&(NnBlockReader){.index = index, .buffer_hints = hints}, NN_META_BLOCK);

	memcpy(meta, nn_page_get_payload(nn_page_get_checked(index, buffer, NN_PAGE_META, 0)), sizeof(NnMeta));
	UnlockReleaseBuffer(buffer);

	if (meta->magic == NN_INDEX_MAGIC && meta->version != NN_INDEX_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("index \"%s\" has format version %u, which this release of nnembed cannot read",
		               RelationGetRelationName(index), meta->version),
		        errhint("Install the release that made it, or REINDEX it."));
	if (!is_meta_valid(meta))
		nn_page_report_corruption(index, NN_META_BLOCK);
}

void
nn_meta_write_unlogged(Relation index, ForkNumber fork, const NnMeta *meta)
{
	Assert(nn_index_is_private(index));
	Assert(is_meta_valid(meta));

	Buffer buffer = ReadBufferExtended(index, fork, NN_META_BLOCK, RBM_NORMAL, NULL);

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	memcpy(nn_page_get_payload(BufferGetPage(buffer)), meta, sizeof(NnMeta));
	MarkBufferDirty(buffer);
	UnlockReleaseBuffer(buffer);
}

NnMetaUpdate
nn_meta_begin_update(Relation index)
{
	Assert(!RecoveryInProgress());

	Buffer buffer = nn_block_read_exclusive(index, NN_META_BLOCK);
	GenericXLogState *xlog_state = GenericXLogStart(index);
	Page page = GenericXLogRegisterBuffer(xlog_state, buffer, 0);

	return (NnMetaUpdate){(NnMeta *) nn_page_get_payload(page), buffer, xlog_state};
}

void
nn_meta_finish_update(NnMetaUpdate update)
{
	Assert(nn_buffer_is_locked(update.buffer, true));

	GenericXLogFinish(update.xlog_state);
	UnlockReleaseBuffer(update.buffer);
}
