/* Fuzzes the reading of a corrupted codebook. The input is a list of bit flips in its pages. */
#include "postgres.h"

#include "access/relation.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"

#include "index/storage/metapage.h"
#include "targets.h"

#define SEARCH_QUERY "SELECT FROM points ORDER BY v <-> '{0,1,0,1,0,1,0,1}' LIMIT 3"

typedef struct BitFlip
{
	uint8 offset[2]; /* little-endian, into the concatenated payloads of the codebook's pages */
	uint8 flipped_bits;
} BitFlip;

/* No buffer is marked dirty, so the corruption stays in memory. A second call undoes the first. */
static void
flip_bits(Relation index, const NnMeta *meta, const BitFlip *flips, size_t count)
{
	for (const BitFlip *flip = flips; flip < flips + count; flip++)
	{
		const size_t offset = flip->offset[0] | flip->offset[1] << 8;
		const BlockNumber page_index = offset / NN_PAYLOAD_BYTES % (meta->built_end - meta->codebook_start);
		Buffer buffer = ReadBuffer(index, meta->codebook_start + page_index);

		nn_page_get_payload(BufferGetPage(buffer))[offset % NN_PAYLOAD_BYTES] ^= flip->flipped_bits;
		ReleaseBuffer(buffer);
	}
}

/* Changes build_id, so that the backend reads the codebook again. Returns the metapage's contents. */
static NnMeta
simulate_rebuild(Relation index)
{
	Buffer buffer = ReadBuffer(index, NN_META_BLOCK);
	NnMeta *stored = (NnMeta *) nn_page_get_payload(BufferGetPage(buffer));

	stored->build_id++;

	const NnMeta meta = *stored;

	ReleaseBuffer(buffer);
	return meta;
}

void
fuzz_codebook(const uint8 *bytes, size_t size)
{
	Relation index = relation_openrv(makeRangeVar(NULL, "points_v", -1), AccessShareLock);
	const NnMeta meta = simulate_rebuild(index);

	flip_bits(index, &meta, (const BitFlip *) bytes, size / sizeof(BitFlip));
	PG_TRY();
	{
		SPI_connect();
		REQUIRE(SPI_execute(SEARCH_QUERY, true, 0) == SPI_OK_SELECT);
		SPI_finish();
	}
	PG_FINALLY();
	{
		flip_bits(index, &meta, (const BitFlip *) bytes, size / sizeof(BitFlip));
	}
	PG_END_TRY();
	relation_close(index, AccessShareLock);
}
