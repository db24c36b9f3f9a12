/* The out-of-line parts of the block reader. */
#include "postgres.h"

#include "index/storage/block_reader.h"

/*
 * rd_amcache holds the block count last seen. An index shrinks only when it is rebuilt, and the relcache
 * invalidation that follows frees rd_amcache.
 */
bool
nn_block_exists(Relation index, BlockNumber block)
{
	if (likely(index->rd_amcache != NULL && block < *(BlockNumber *) index->rd_amcache))
		return true;

	const BlockNumber block_count = RelationGetNumberOfBlocks(index);

	if (index->rd_amcache == NULL)
		index->rd_amcache = MemoryContextAlloc(index->rd_indexcxt, sizeof(BlockNumber));
	*(BlockNumber *) index->rd_amcache = block_count;
	return block < block_count;
}

Buffer
nn_block_pin(const NnBlockReader *reader, BlockNumber block)
{
	if (unlikely(!nn_block_exists(reader->index, block)))
		nn_page_report_corruption_detail(reader->index, block, "The index ends before that block.");

	Buffer buffer = ReadBufferExtended(reader->index, MAIN_FORKNUM, block, RBM_NORMAL, reader->strategy);

	if (reader->buffer_hints != NULL)
		nn_buffer_hints_record(reader->buffer_hints, block, buffer);
	return buffer;
}

static NnBlockRequest
get_range_request(const void *first_block, uint32 position)
{
	return nn_block_make_request(*(const BlockNumber *) first_block + position, 0, 0);
}

NnBlockBatch
nn_block_batch_make_range(const NnBlockReader *reader, const BlockNumber *first_block, BlockNumber end_block)
{
	Assert(*first_block <= end_block);

	return (NnBlockBatch){.reader = reader,
	                      .get_request = get_range_request,
	                      .callback_arg = first_block,
	                      .request_count = end_block - *first_block};
}
