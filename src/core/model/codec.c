/* Encodes and decodes the format that codec.h describes. */
#include "core/model/codec.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "core/simd/kernels.h"

#define MAGIC 0x4D454E4EU /* "NNEM" */
#define FORMAT_VERSION 1
#define HEADER_BYTES 52
#define EPOCH_BYTES 32
#define LAYER_HEADER_BYTES 16
#define CHECKSUM_BYTES 8
#define MAX_SCALE 1e100

/* Layer types. These numbers are stored in models. */
enum
{
	HIDDEN_LAYER,
	OUTPUT_LAYER,
	QUANTIZED_LAYER
};

typedef union Bits32
{
	uint32_t bits;
	float value;
} Bits32;

typedef union Bits64
{
	uint64_t bits;
	double value;
} Bits64;

static uint32_t
load_u32(const uint8_t *bytes)
{
	return (uint32_t) bytes[0] | (uint32_t) bytes[1] << 8 | (uint32_t) bytes[2] << 16 |
	       (uint32_t) bytes[3] << 24;
}

static uint64_t
load_u64(const uint8_t *bytes)
{
	return load_u32(bytes) | (uint64_t) load_u32(bytes + 4) << 32;
}

/* Each step is a bijection of the state, so a change within one word always changes the checksum. */
uint64_t
nn_model_compute_checksum(const uint8_t *bytes, size_t size)
{
	uint64_t state = size;

	for (size_t offset = 0; offset + 4 <= size; offset += 4)
	{
		state = (state ^ load_u32(bytes + offset)) * 0x9E3779B97F4A7C15U;
		state = state << 29 | state >> 35;
	}
	return state;
}

/* A quantized layer stores a whole number of 4-byte words for each output. */
static int
count_stored_inputs(int input_count)
{
	return NN_ROUND_UP(input_count, 4);
}

/* Returns the encoded size of the weights and biases. */
static size_t
get_encoded_layer_size(const NnLayer *layer)
{
	const size_t weight_bytes = layer->is_quantized ? sizeof(float) + count_stored_inputs(layer->in_dims)
	                                                : sizeof(float) * layer->in_dims;

	return (weight_bytes + sizeof(float)) * layer->out_dims;
}

size_t
nn_model_get_encoded_size(const NnModel *model)
{
	size_t size = HEADER_BYTES + (size_t) EPOCH_BYTES * model->record.history_count +
	              sizeof(float) * model->in_dims + sizeof(uint32_t) * (1 + model->record.holdout_count) +
	              CHECKSUM_BYTES;

	for (int i = 0; i < model->layer_count; i++)
		size += LAYER_HEADER_BYTES + get_encoded_layer_size(&model->layers[i]);
	return size;
}

static void
write_u32(uint8_t **cursor, uint32_t value)
{
	for (int shift = 0; shift < 32; shift += 8)
		*(*cursor)++ = (uint8_t) (value >> shift);
}

static void
write_u64(uint8_t **cursor, uint64_t value)
{
	write_u32(cursor, (uint32_t) value);
	write_u32(cursor, (uint32_t) (value >> 32));
}

static void
write_floats(uint8_t **cursor, const float *values, int count)
{
	for (int i = 0; i < count; i++)
		write_u32(cursor, (Bits32){.value = values[i]}.bits);
}

static void
write_quantized_weights(uint8_t **cursor, const NnQuantizedWeights *quantized, int out_dims)
{
	write_floats(cursor, quantized->scales, out_dims);
	for (int j = 0; j < out_dims; j++)
		for (int i = 0; i < count_stored_inputs(quantized->in_dims); i++)
			*(*cursor)++ = *nn_kernels_locate_weight(quantized, i, j);
}

static void
write_layer(uint8_t **cursor, const NnLayer *layer)
{
	write_u32(cursor, layer->source);
	write_u32(cursor, layer->is_output ? OUTPUT_LAYER : layer->is_quantized ? QUANTIZED_LAYER : HIDDEN_LAYER);
	write_u32(cursor, layer->activation);
	write_u32(cursor, layer->out_dims);
	if (!layer->is_quantized)
		for (int i = 0; i < layer->in_dims; i++)
			write_floats(cursor, layer->weights + (size_t) i * layer->padded_out_dims, layer->out_dims);
	else
		write_quantized_weights(cursor, &layer->quantized, layer->out_dims);
	write_floats(cursor, layer->bias, layer->out_dims);
}

void
nn_model_encode(const NnModel *model, uint8_t *bytes)
{
	const NnTrainRecord *record = &model->record;
	uint8_t *cursor = bytes;

	write_u32(&cursor, MAGIC);
	write_u32(&cursor, FORMAT_VERSION);
	write_u32(&cursor, model->method);
	write_u32(&cursor, model->metric);
	write_u32(&cursor, model->in_dims);
	write_u32(&cursor, model->out_dims);
	write_u64(&cursor, (Bits64){.value = model->scale}.bits);
	write_u32(&cursor, model->layer_count);
	write_u32(&cursor, record->history_count);
	write_u32(&cursor, record->row_count);
	write_floats(&cursor, &record->recall, 1);
	write_floats(&cursor, &record->pca_recall, 1);
	for (int i = 0; i < record->history_count; i++)
	{
		write_u32(&cursor, record->history[i].epoch);
		write_u32(&cursor, record->history[i].step);
		write_floats(&cursor, &record->history[i].loss, 1);
		write_floats(&cursor, &record->history[i].recall, 1);
		write_floats(&cursor, record->history[i].hit_rates, NN_HIT_RATE_COUNT);
	}
	write_floats(&cursor, model->mean, model->in_dims);
	for (int i = 0; i < model->layer_count; i++)
		write_layer(&cursor, &model->layers[i]);
	write_u32(&cursor, record->holdout_count);
	for (int i = 0; i < record->holdout_count; i++)
		write_u32(&cursor, record->holdout_digests[i]);
	write_u64(&cursor, nn_model_compute_checksum(bytes, cursor - bytes));
	NN_ASSERT((size_t) (cursor - bytes) == nn_model_get_encoded_size(model));
}

/*
 * The first failure is sticky, and later reads return harmless values, so callers need to check only before
 * they allocate.
 */
typedef struct Reader
{
	const uint8_t *cursor;
	size_t remaining_size;
	NnStatus status;
} Reader;

/* Records `failure` if `condition` is false. Returns whether there has been no failure so far. */
static bool
check_condition(Reader *reader, bool condition, NnStatus failure)
{
	if (reader->status == NN_OK && !condition)
		reader->status = failure;
	return reader->status == NN_OK;
}

static bool
check_remaining_size(Reader *reader, size_t count)
{
	return check_condition(reader, count <= reader->remaining_size, NN_CORRUPT);
}

/* Consumes `count` bytes and returns their address, or NULL after a failure. */
static const uint8_t *
read_bytes(Reader *reader, size_t count)
{
	if (!check_remaining_size(reader, count))
		return NULL;
	reader->cursor += count;
	reader->remaining_size -= count;
	return reader->cursor - count;
}

static uint32_t
read_u32(Reader *reader)
{
	const uint8_t *bytes = read_bytes(reader, 4);

	return bytes != NULL ? load_u32(bytes) : 0;
}

static int
read_int(Reader *reader, int min_value, int max_value, NnStatus failure)
{
	int64_t value = read_u32(reader);

	return check_condition(reader, value >= min_value && value <= max_value, failure) ? (int) value
	                                                                                  : min_value;
}

/* Reads a number in [0, 1] or NaN. */
static float
read_fraction(Reader *reader)
{
	float value = (Bits32){.bits = read_u32(reader)}.value;

	check_condition(reader, isnan(value) || (value >= 0 && value <= 1), NN_CORRUPT);
	return value;
}

static void
read_finite_floats(Reader *reader, float *restrict values, int count)
{
	const uint8_t *bytes = read_bytes(reader, sizeof(float) * count);
	int is_finite = 1;

	if (bytes == NULL)
		return;
	for (int i = 0; i < count; i++)
		values[i] = (Bits32){.bits = load_u32(bytes + sizeof(float) * i)}.value;
	for (int i = 0; i < count; i++)
		is_finite &= fabsf(values[i]) <= FLT_MAX;
	check_condition(reader, is_finite, NN_CORRUPT);
}

static void
read_train_record(Reader *reader, NnArena *arena, NnTrainRecord *record)
{
	record->history_count = read_int(reader, 0, NN_MODEL_MAX_HISTORY, NN_CORRUPT);
	record->row_count = read_int(reader, 0, INT32_MAX, NN_CORRUPT);
	record->recall = read_fraction(reader);
	record->pca_recall = read_fraction(reader);
	if (!check_remaining_size(reader, (size_t) EPOCH_BYTES * record->history_count))
		return;
	record->history = NN_NEW(arena, NnEpochRecord, record->history_count);
	if (!check_condition(reader, !arena->failed, NN_NO_MEMORY))
		return;
	for (int i = 0; i < record->history_count; i++)
	{
		record->history[i].epoch = read_int(reader, 0, INT32_MAX, NN_CORRUPT);
		record->history[i].step = read_int(reader, 0, INT32_MAX, NN_CORRUPT);
		read_finite_floats(reader, &record->history[i].loss, 1);
		record->history[i].recall = read_fraction(reader);
		for (int rank = 0; rank < NN_HIT_RATE_COUNT; rank++)
			record->history[i].hit_rates[rank] = read_fraction(reader);
	}
}

static void
read_holdout_digests(Reader *reader, NnArena *arena, NnTrainRecord *record)
{
	record->holdout_count = read_int(reader, 0, NN_MODEL_MAX_HOLDOUT_ROWS, NN_CORRUPT);
	if (!check_remaining_size(reader, sizeof(uint32_t) * record->holdout_count))
		return;
	record->holdout_digests = NN_NEW(arena, uint32_t, record->holdout_count);
	if (!check_condition(reader, !arena->failed, NN_NO_MEMORY))
		return;
	for (int i = 0; i < record->holdout_count; i++)
		record->holdout_digests[i] = read_u32(reader);
}

static void
read_quantized_weights(Reader *reader, NnQuantizedWeights quantized, int out_dims)
{
	const int input_count = count_stored_inputs(quantized.in_dims);

	read_finite_floats(reader, quantized.scales, out_dims);

	const uint8_t *cursor = read_bytes(reader, (size_t) input_count * out_dims);

	for (int j = 0; j < out_dims && cursor != NULL; j++)
		for (int i = 0; i < input_count; i++)
			*nn_kernels_locate_weight(&quantized, i, j) = *cursor++;
}

static void
read_layer(Reader *reader, NnArena *arena, NnModel *model, size_t *weight_count)
{
	NnLayer config = {0};

	config.source = read_int(reader, 0, model->layer_count, NN_CORRUPT);

	const int type = read_int(reader, HIDDEN_LAYER, QUANTIZED_LAYER, NN_UNKNOWN_VERSION);

	config.is_output = type == OUTPUT_LAYER;
	config.is_quantized = type == QUANTIZED_LAYER;
	config.activation = read_int(reader, NN_ACTIVATION_NONE, NN_ACTIVATION_LAST, NN_UNKNOWN_VERSION);
	config.out_dims = read_int(reader, 1, NN_MAX_DIMS, NN_CORRUPT);

	const NnLayer *source = config.source > 0 ? &model->layers[config.source - 1] : NULL;

	config.in_dims = source != NULL ? source->out_dims : model->in_dims;
	*weight_count += config.in_dims * (size_t) NN_ROUND_UP(config.out_dims, NN_LANES);
	check_condition(reader, *weight_count <= NN_MODEL_MAX_WEIGHTS, NN_CORRUPT);
	check_condition(reader, source == NULL || !source->is_output, NN_CORRUPT);
	if (config.is_output)
		check_condition(reader, config.out_dims == model->out_dims && config.activation == NN_ACTIVATION_NONE,
		                NN_CORRUPT);
	if (!check_remaining_size(reader, get_encoded_layer_size(&config)))
		return;

	const NnLayer *layer = nn_model_add_layer(arena, model, config);

	if (!check_condition(reader, !arena->failed, NN_NO_MEMORY))
		return;
	if (!layer->is_quantized)
		for (int i = 0; i < layer->in_dims; i++)
			read_finite_floats(reader, layer->weights + (size_t) i * layer->padded_out_dims, layer->out_dims);
	else
		read_quantized_weights(reader, layer->quantized, layer->out_dims);
	read_finite_floats(reader, layer->bias, layer->out_dims);
}

static NnStatus
read_model(Reader *reader, NnArena *arena, NnModel *model)
{
	size_t weight_count = 0;
	Bits64 scale = {0};

	model->method = read_int(reader, NN_METHOD_PCA, NN_METHOD_LAST, NN_UNKNOWN_VERSION);
	model->metric = read_int(reader, NN_MODEL_L2, NN_MODEL_COSINE, NN_UNKNOWN_VERSION);
	model->in_dims = read_int(reader, 1, NN_MAX_DIMS, NN_CORRUPT);
	model->out_dims = read_int(reader, 1, NN_MAX_DIMS, NN_CORRUPT);
	scale.bits = read_u32(reader);
	scale.bits |= (uint64_t) read_u32(reader) << 32;
	model->scale = scale.value;
	check_condition(reader, model->scale >= 1 / MAX_SCALE && model->scale <= MAX_SCALE, NN_CORRUPT);

	bool is_linear = model->method == NN_METHOD_PCA || model->method == NN_METHOD_LINEAR;
	int layer_count = read_int(reader, 1, is_linear ? 2 : NN_MODEL_MAX_LAYERS, NN_CORRUPT);

	read_train_record(reader, arena, &model->record);
	if (!check_remaining_size(reader, sizeof(float) * model->in_dims))
		return reader->status;
	model->mean = NN_NEW(arena, float, model->in_dims);
	if (arena->failed)
		return NN_NO_MEMORY;
	read_finite_floats(reader, model->mean, model->in_dims);
	for (int i = 0; i < layer_count && reader->status == NN_OK; i++)
		read_layer(reader, arena, model, &weight_count);
	read_holdout_digests(reader, arena, &model->record);
	check_condition(reader, reader->remaining_size == 0 && model->layers[layer_count - 1].is_output,
	                NN_CORRUPT);
	return reader->status;
}

NnStatus
nn_model_decode(NnArena *arena, const uint8_t *bytes, size_t size, NnModel *model)
{
	Reader reader = {bytes, size, NN_OK};

	*model = (NnModel){0};
	check_condition(&reader, read_u32(&reader) == MAGIC, NN_CORRUPT);
	read_int(&reader, FORMAT_VERSION, FORMAT_VERSION, NN_UNKNOWN_VERSION);
	if (!check_condition(&reader, size >= HEADER_BYTES + CHECKSUM_BYTES && size % 4 == 0, NN_CORRUPT))
		return reader.status;
	if (load_u64(bytes + size - CHECKSUM_BYTES) != nn_model_compute_checksum(bytes, size - CHECKSUM_BYTES))
		return NN_CORRUPT;
	reader.remaining_size -= CHECKSUM_BYTES;
	return read_model(&reader, arena, model);
}
