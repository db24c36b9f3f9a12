/* Fuzzes the binary and text input of models. */
#include "postgres.h"

#include <math.h>

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/datum.h"

#include "core/model/codec.h"
#include "pg/compat.h"
#include "targets.h"

/* The maximum ratio of an allocation to the input's size. Rows of weights are padded to 16 values. */
#define MAX_EXPANSION_FACTOR 32

Datum nn_reducer_in(PG_FUNCTION_ARGS);
Datum nn_reducer_out(PG_FUNCTION_ARGS);
Datum nn_reducer_recv(PG_FUNCTION_ARGS);

/* Allocates exactly byte_count bytes, since palloc would hide an overrun from the sanitizer. */
static void *
alloc_exact(void *callback_arg, size_t byte_count)
{
	void *memory;

	/* The decoder must check a size in a header against the input before it allocates. */
	REQUIRE(byte_count <= MAX_EXPANSION_FACTOR * (*(size_t *) callback_arg + NN_CACHE_LINE_SIZE));
	return posix_memalign(&memory, NN_CACHE_LINE_SIZE, byte_count) == 0 ? memory : NULL;
}

static void
free_exact(void *callback_arg, void *memory)
{
	free(memory);
}

/* Malformed input can have a valid checksum, so the fuzzer's inputs are given one. */
static void
repair_checksum(uint8 *bytes, size_t size)
{
	if (size < sizeof(uint64) || size % 4 != 0)
		return;

	const uint64 checksum = nn_model_compute_checksum(bytes, size - sizeof(uint64));

	for (size_t i = 0; i < sizeof(uint64); i++)
		bytes[size - sizeof(uint64) + i] = (uint8) (checksum >> 8 * i);
}

static void
check_decoded_model(NnArena *arena, const NnModel *model, const uint8 *bytes, size_t size)
{
	uint8 *round_trip = NN_NEW(arena, uint8, size);
	float *in = NN_NEW(arena, float, model->in_dims);
	float *out = NN_NEW(arena, float, model->out_dims);
	float *scratch = NN_NEW(arena, float, nn_model_count_scratch_floats(model));

	REQUIRE(!arena->failed && nn_model_get_encoded_size(model) == size);
	nn_model_encode(model, round_trip);
	REQUIRE(memcmp(bytes, round_trip, size) == 0);
	for (int i = 0; i < model->in_dims; i++)
		in[i] = ldexpf(i % 2 ? -1 : 1, bytes[i % size] / 2);
	nn_model_apply(model, (NnVector){in, model->in_dims, false}, scratch, out);
	for (int i = 0; i < model->out_dims; i++)
		REQUIRE(isfinite(out[i]));
}

static void
check_text_round_trip(Datum reducer)
{
	const Datum round_trip = DirectFunctionCall1(nn_reducer_in, DirectFunctionCall1(nn_reducer_out, reducer));

	REQUIRE(datumIsEqual(reducer, round_trip, false, -1));
}

void
fuzz_model(const uint8 *bytes, size_t size)
{
	NnArena arena = {
	    .env = &(NnEnv){.callback_arg = &size, .alloc = alloc_exact, .free = free_exact, .thread_count = 1}};
	uint8 *repaired = NN_NEW(&arena, uint8, size);
	StringInfo message = makeStringInfo();
	NnModel model;

	memcpy(repaired, bytes, size);
	repair_checksum(repaired, size);
	if (nn_model_decode(&arena, repaired, size, &model) == NN_OK)
		check_decoded_model(&arena, &model, repaired, size);
	appendBinaryStringInfo(message, (char *) repaired, (int) size);
	nn_arena_free(&arena);
	check_text_round_trip(DirectFunctionCall1(nn_reducer_recv, PointerGetDatum(message)));
}

void
fuzz_text(const uint8 *bytes, size_t size)
{
	check_text_round_trip(
	    DirectFunctionCall1(nn_reducer_in, CStringGetDatum(pnstrdup((const char *) bytes, size))));
}
