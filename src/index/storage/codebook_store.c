/*
 * Serializes the codebook and the list directory. They are one byte stream over the payloads of consecutive
 * pages, which never change. With D the coarse quantizer's dimensions, the stream is:
 *
 *   offset  size                          content
 *        0  8                             scale               \
 *        8  8                             typical_norm         |
 *       16  8                             sq_error_margin      |
 *       24  8                             near_mean_sq_norm    |
 *       32  4                             reducer_size         |  CodebookHeader
 *       36  4                             is_user_supplied     |
 *       40  4                             code_bits            |
 *       44  4                             code_word_count      |
 *       48  4                             cluster_count        |
 *       52  4                             list_count          /
 *       56  reducer_size                  the reducer (core/model/codec.h)
 *     then  4 * the metapage's dims       the preprocessor's mean
 *           4 * cluster_count * D         centroids of the top-level clusters
 *           4 * (cluster_count + 1)       list_offsets
 *           nn_coarse_centroid_codes_size centroid_codes
 *           4 * cluster_count             cluster_biases
 *           4 * list_count                list_biases
 *           8 * list_count                NnListHead: block, built_entry_count
 */
#include "postgres.h"

#include "core/model/codec.h"
#include "index/storage/codebook_store.h"
#include "pg/pg_env.h"

typedef struct CodebookHeader
{
	/* From the NnPreprocessor. */
	double scale;
	double typical_norm;
	double sq_error_margin;
	double near_mean_sq_norm;

	uint32 reducer_size;
	int32 is_user_supplied;
	int32 code_bits;
	int32 code_word_count;
	int32 cluster_count;
	int32 list_count;
} CodebookHeader;

StaticAssertDecl(sizeof(CodebookHeader) == 56 && sizeof(NnListHead) == 8, "the stored format has changed");

typedef struct PageStream
{
	Relation index;
	NnBlockBatch *batch;   /* the pages to read; NULL when writing */
	BlockNumber end_block; /* the block after those */
	size_t offset;         /* in the payload of `page` */
	PGAlignedBlock page;
} PageStream;

static void
write_page(PageStream *stream)
{
	nn_page_append_unlogged(stream->index, MAIN_FORKNUM, stream->page.data);
	nn_page_init(stream->page.data, NN_PAGE_CODEBOOK);
	stream->offset = 0;
}

static void
read_page(PageStream *stream)
{
	/* The sizes in a corrupted header can add up to more than the pages hold. */
	if (stream->batch->position == stream->batch->request_count)
		nn_page_report_corruption(stream->index, stream->end_block);

	Buffer buffer = nn_block_batch_read_next(stream->batch);

	memcpy(stream->page.data, nn_page_get_checked(stream->index, buffer, NN_PAGE_CODEBOOK, 0), BLCKSZ);
	UnlockReleaseBuffer(buffer);
	stream->offset = 0;
}

/* Copies `size` bytes from `data` to the stream, or from the stream to `data`. */
static void
transfer_bytes(PageStream *stream, void *data, size_t size)
{
	const bool is_writing = stream->batch == NULL;

	for (uint8 *cursor = data; size > 0;)
	{
		if (stream->offset == NN_PAYLOAD_BYTES && is_writing)
			write_page(stream);
		else if (stream->offset == NN_PAYLOAD_BYTES)
			read_page(stream);

		uint8 *stored = nn_page_get_payload(stream->page.data) + stream->offset;
		const size_t chunk_size = Min(size, NN_PAYLOAD_BYTES - stream->offset);

		memcpy(is_writing ? stored : cursor, is_writing ? cursor : stored, chunk_size);
		stream->offset += chunk_size;
		cursor += chunk_size;
		size -= chunk_size;
	}
}

/* One function serves both directions, so that they cannot disagree on the order. */
static void
transfer_arrays(PageStream *stream, const NnCodebook *codebook, NnListHead *list_heads)
{
	const NnCoarseQuantizer *quantizer = &codebook->coarse_quantizer;

	transfer_bytes(stream, codebook->preprocessor.mean, codebook->preprocessor.dims * sizeof(float));
	transfer_bytes(stream, quantizer->centroids,
	               (size_t) quantizer->cluster_count * quantizer->dims * sizeof(float));
	transfer_bytes(stream, quantizer->list_offsets, (quantizer->cluster_count + 1) * sizeof(int32));
	transfer_bytes(stream, quantizer->centroid_codes, nn_coarse_centroid_codes_size(quantizer));
	transfer_bytes(stream, quantizer->cluster_biases, quantizer->cluster_count * sizeof(float));
	transfer_bytes(stream, quantizer->list_biases, quantizer->list_count * sizeof(float));
	transfer_bytes(stream, list_heads, quantizer->list_count * sizeof(NnListHead));
}

/* `max_size` is the number of bytes that the codebook pages can hold. */
static bool
is_header_valid(const CodebookHeader *header, uint64 max_size)
{
	const int bits = header->code_bits;

	return (bits == 1 || bits == 2 || bits == 4 || bits == 8) && header->code_word_count >= 1 &&
	       header->code_word_count <= NN_MAX_CODE_DIMS / 32 && header->cluster_count >= 1 &&
	       header->cluster_count <= NN_MAX_TOP_CLUSTERS && header->list_count >= 1 &&
	       header->list_count % NN_LANES == 0 &&
	       (uint64) header->list_count * header->code_word_count * 4 < max_size &&
	       header->reducer_size < max_size && header->scale > 0;
}

void
nn_codebook_write(Relation index, const NnCodebook *codebook, const NnListHead *list_heads)
{
	PageStream stream = {.index = index};
	CodebookHeader header = {.scale = codebook->preprocessor.scale,
	                         .typical_norm = codebook->preprocessor.typical_norm,
	                         .sq_error_margin = codebook->preprocessor.sq_error_margin,
	                         .near_mean_sq_norm = codebook->preprocessor.near_mean_sq_norm,
	                         .reducer_size = nn_model_get_encoded_size(&codebook->reducer),
	                         .is_user_supplied = codebook->is_user_supplied,
	                         .code_bits = codebook->format.bits,
	                         .code_word_count = codebook->format.word_count,
	                         .cluster_count = codebook->coarse_quantizer.cluster_count,
	                         .list_count = codebook->coarse_quantizer.list_count};
	uint8 *encoded_reducer = palloc(header.reducer_size);

	Assert(is_header_valid(&header, PG_UINT64_MAX));
	nn_model_encode(&codebook->reducer, encoded_reducer);
	nn_page_init(stream.page.data, NN_PAGE_CODEBOOK);
	transfer_bytes(&stream, &header, sizeof(header));
	transfer_bytes(&stream, encoded_reducer, header.reducer_size);
	transfer_arrays(&stream, codebook, unconstify(NnListHead *, list_heads));
	write_page(&stream);
	pfree(encoded_reducer);
}

/* A list in use starts among the build's list pages, and any other has no head. */
static bool
has_valid_list_heads(const NnMeta *meta, const NnCoarseQuantizer *quantizer, const NnListHead *list_heads)
{
	for (int list = 0; list < quantizer->list_count; list++)
	{
		const BlockNumber block = list_heads[list].block;

		if (nn_coarse_is_list_used(quantizer, list)
		        ? block < meta->lists_start || block >= meta->codebook_start
		        : block != InvalidBlockNumber)
			return false;
	}
	return true;
}

static NnStatus
read_codebook(PageStream *stream, const NnMeta *meta, NnArena *result_arena, NnCodebook *codebook,
              NnListDirectory *directory)
{
	NnCoarseQuantizer *quantizer = &codebook->coarse_quantizer;
	CodebookHeader header = {0};

	transfer_bytes(stream, &header, sizeof(header));
	if (!is_header_valid(&header, (uint64) (meta->built_end - meta->codebook_start) * NN_PAYLOAD_BYTES))
		return NN_CORRUPT;
	*codebook = (NnCodebook){.preprocessor = {.metric = meta->metric,
	                                          .dims = meta->dims,
	                                          .scale = header.scale,
	                                          .typical_norm = header.typical_norm,
	                                          .mean = NN_NEW(result_arena, float, meta->dims),
	                                          .sq_bits = meta->sq_bits,
	                                          .sq_error_margin = header.sq_error_margin,
	                                          .near_mean_sq_norm = header.near_mean_sq_norm},
	                         .is_user_supplied = header.is_user_supplied,
	                         .format = {header.code_bits, header.code_word_count}};
	*quantizer = (NnCoarseQuantizer){.dims = nn_rabitq_get_dims(codebook->format),
	                                 .cluster_count = header.cluster_count,
	                                 .list_count = header.list_count};

	uint8 *encoded_reducer = palloc(header.reducer_size);

	transfer_bytes(stream, encoded_reducer, header.reducer_size);
	NN_TRY(nn_model_decode(result_arena, encoded_reducer, header.reducer_size, &codebook->reducer));
	pfree(encoded_reducer);
	if (codebook->reducer.in_dims != meta->dims || codebook->reducer.out_dims > quantizer->dims)
		return NN_CORRUPT;

	NnListHead *list_heads = NN_NEW(result_arena, NnListHead, header.list_count);

	NN_TRY(nn_coarse_allocate(result_arena, quantizer));
	transfer_arrays(stream, codebook, list_heads);
	NN_TRY(nn_coarse_prepare(quantizer));
	*directory = (NnListDirectory){codebook->format, header.list_count, list_heads};
	return has_valid_list_heads(meta, quantizer, list_heads) ? NN_OK : NN_CORRUPT;
}

void
nn_codebook_read(Relation index, const NnMeta *meta, NnArena *result_arena, NnCodebook *codebook,
                 NnListDirectory *directory)
{
	const NnBlockReader reader = {.index = index};
	NnBlockBatch batch = nn_block_batch_make_range(&reader, &meta->codebook_start, meta->built_end);
	PageStream stream = {
	    .index = index, .batch = &batch, .end_block = meta->built_end, .offset = NN_PAYLOAD_BYTES};
	const NnStatus status = read_codebook(&stream, meta, result_arena, codebook, directory);

	if (status == NN_CORRUPT)
		nn_page_report_corruption(index, meta->codebook_start);
	nn_pg_check_status(status, "read the index's reducer");
}
