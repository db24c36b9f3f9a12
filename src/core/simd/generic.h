/*
 * The kernels of kernels.h, written once with the compiler's vector types. Each SIMD level's source file
 * includes this after types.h and after defining five primitives that those types cannot express efficiently:
 *
 *   widen_floats         loads DOUBLES_PER_REGISTER floats as doubles
 *   add_byte_products    adds to each 32-bit lane one bit field of each of its bytes times a signed byte
 *   add_short_products   adds to each 32-bit lane the products of its two pairs of signed 16-bit values
 *   sum_lanes            returns the sum of a register's 32-bit integers
 *   compute_less_mask    returns a bit for each lane that is less than a threshold
 *
 * A level may also define faster versions of compute_block_dots (HAS_BLOCK_DOTS) and store_positions
 * (HAS_STORE_POSITIONS).
 */
#ifndef NN_SIMD_GENERIC_H
#define NN_SIMD_GENERIC_H

INLINE DoubleVector
load_doubles(const void *values, bool is_float8, int index)
{
	return is_float8 ? *(const DoubleVector *) ((const double *) values + index)
	                 : widen_floats((const float *) values + index);
}

/* Sums the lanes by repeatedly adding the upper half to the lower. */
INLINE double
reduce_add_doubles(DoubleVector sums)
{
#if DOUBLES_PER_REGISTER == 8
	return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
#elif DOUBLES_PER_REGISTER == 4
	return (sums[0] + sums[2]) + (sums[1] + sums[3]);
#else
	return sums[0] + sums[1];
#endif
}

/*
 * Returns the squared distance if is_difference, or else the dot product. Element i is added to partial sum i
 * % NN_LANES at every register width, so all levels round alike.
 */
INLINE double
sum_terms(NnVector a, NnVector b, bool is_a_float8, bool is_b_float8, bool is_difference)
{
	DoubleVector sums[NN_LANES / DOUBLES_PER_REGISTER] = {0};
	double tail = 0;
	int i = 0;

	for (; i + NN_LANES <= a.dims; i += NN_LANES)
	{
		UNROLL
		for (int r = 0; r < NN_LANES / DOUBLES_PER_REGISTER; r++)
		{
			DoubleVector x = load_doubles(a.values, is_a_float8, i + r * DOUBLES_PER_REGISTER);
			DoubleVector y = load_doubles(b.values, is_b_float8, i + r * DOUBLES_PER_REGISTER);

			sums[r] += is_difference ? (x - y) * (x - y) : x * y;
		}
	}
	for (; i < a.dims; i++)
	{
		double x = nn_vector_get_element(a, i);
		double y = nn_vector_get_element(b, i);

		tail += is_difference ? (x - y) * (x - y) : x * y;
	}
	UNROLL
	for (int half_count = NN_LANES / DOUBLES_PER_REGISTER / 2; half_count > 0; half_count /= 2)
	{
		UNROLL
		for (int r = 0; r < half_count; r++)
			sums[r] += sums[r + half_count];
	}
	return reduce_add_doubles(sums[0]) + tail;
}

INLINE double
dispatch_sum_terms(NnVector a, NnVector b, bool is_difference)
{
	NN_ASSERT(a.dims == b.dims);

	if (a.is_float8 && b.is_float8)
		return sum_terms(a, b, true, true, is_difference);
	if (a.is_float8 || b.is_float8)
		return sum_terms(a.is_float8 ? a : b, a.is_float8 ? b : a, true, false, is_difference);
	return sum_terms(a, b, false, false, is_difference);
}

static TARGET double
squared_l2(NnVector a, NnVector b)
{
	return dispatch_sum_terms(a, b, true);
}

static TARGET double
dot(NnVector a, NnVector b)
{
	return dispatch_sum_terms(a, b, false);
}

/*
 * Computes register_count registers of outputs. Each output adds its inputs in order, so the tile size does
 * not affect rounding. Inputs are added in groups of four, since a narrow layer would otherwise be bound by
 * the latency of addition.
 */
INLINE void
compute_dense_tile(const float *weights, int in_dims, int padded_out_dims, const float *in, float *out,
                   int register_count)
{
	FloatVector sums[8];
	int i = 0;

	UNROLL
	for (int r = 0; r < register_count; r++)
		sums[r] = ((const FloatVector *) out)[r];
	for (; i + 4 <= in_dims; i += 4, weights += 4 * (size_t) padded_out_dims)
	{
		const FloatVector *rows[] = {(const FloatVector *) weights,
		                             (const FloatVector *) (weights + padded_out_dims),
		                             (const FloatVector *) (weights + 2 * (size_t) padded_out_dims),
		                             (const FloatVector *) (weights + 3 * (size_t) padded_out_dims)};

		UNROLL
		for (int r = 0; r < register_count; r++)
			sums[r] += (rows[0][r] * in[i] + rows[1][r] * in[i + 1]) +
			           (rows[2][r] * in[i + 2] + rows[3][r] * in[i + 3]);
	}
	for (; i < in_dims; i++, weights += padded_out_dims)
	{
		UNROLL
		for (int r = 0; r < register_count; r++)
			sums[r] += ((const FloatVector *) weights)[r] * in[i];
	}
	UNROLL
	for (int r = 0; r < register_count; r++)
		((FloatVector *) out)[r] = sums[r];
}

static TARGET void
dense(const float *weights, int in_dims, int padded_out_dims, const float *in, float *out)
{
	NN_ASSERT(padded_out_dims % NN_LANES == 0);

	int output = 0;

	UNROLL
	for (int register_count = 8; register_count >= REGISTERS_PER_BLOCK; register_count /= 2)
		for (; output + register_count * FLOATS_PER_REGISTER <= padded_out_dims;
		     output += register_count * FLOATS_PER_REGISTER)
			compute_dense_tile(weights + output, in_dims, padded_out_dims, in, out + output, register_count);
}

/* Returns the larger of `bits` and the bits of |value|. Comparing as integers lets loops vectorize. */
INLINE int32_t
update_max_magnitude_bits(int32_t bits, float value)
{
	return NN_MAX(bits, (NnFloatBits){.value = value}.bits & INT32_MAX);
}

/* Up to NN_INPUT_CHUNK_SIZE inputs, quantized to 16 bits and zero-padded to a multiple of NN_LANES. */
typedef struct InputChunk
{
	int16_t values[NN_INPUT_CHUNK_SIZE];
	int first_input;
	int padded_count;
	int32_t sum;
	float scale;
} InputChunk;

INLINE void
quantize_input_chunk(const float *restrict in, int count, InputChunk *chunk)
{
	NnFloatBits max_magnitude = {.bits = 0};
	int32_t sum = 0;

	for (int i = 0; i < count; i++)
		max_magnitude.bits = update_max_magnitude_bits(max_magnitude.bits, in[i]);

	/* The lower limit keeps the scale's inverse finite. */
	const float scale = max_magnitude.value < 1e-26F ? 1e-30F : max_magnitude.value / INT16_MAX;
	const float inverse_scale = 1 / scale;

	chunk->padded_count = NN_ROUND_UP(count, NN_LANES);
	memset(chunk->values + chunk->padded_count - NN_LANES, 0, sizeof(int16_t) * NN_LANES);

	/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
	for (int i = 0; i < count; i++)
		sum += chunk->values[i] = (int16_t) (NnFloatBits){.value = in[i] * inverse_scale + 0x1.8p23F}.bits;
	chunk->sum = sum;
	chunk->scale = scale;
}

/* Applies one chunk of inputs to at most four registers of outputs, all in one panel. */
INLINE void
compute_quantized_tile(const NnQuantizedWeights *weights, const InputChunk *chunk, int first_output,
                       float *out, int register_count)
{
	const UnsignedShorts *words =
	    (const UnsignedShorts *) nn_kernels_locate_weight(weights, chunk->first_input, first_output);
	const int stride =
	    NN_MIN(weights->padded_out_dims - first_output / NN_PANEL_WIDTH * NN_PANEL_WIDTH, NN_PANEL_WIDTH) /
	    FLOATS_PER_REGISTER;
	Ints even_sums[4] = {0};
	Ints odd_sums[4] = {0};

	for (int i = 0; i < chunk->padded_count; i += 4, words += stride)
	{
		const Shorts even_inputs = (Shorts) ((Ints){0} + load_word(chunk->values + i));
		const Shorts odd_inputs = (Shorts) ((Ints){0} + load_word(chunk->values + i + 2));

		UNROLL
		for (int r = 0; r < register_count; r++)
		{
			even_sums[r] = add_short_products(even_sums[r], (Shorts) (words[r] & 0xFF), even_inputs);
			odd_sums[r] = add_short_products(odd_sums[r], (Shorts) (words[r] >> 8), odd_inputs);
		}
	}
	UNROLL
	for (int r = 0; r < register_count; r++)
	{
		/* The result fits in 32 bits, although the intermediate sum may wrap around. */
		const Ints dots = (Ints) ((UnsignedInts) even_sums[r] + (UnsignedInts) odd_sums[r] -
		                          NN_WEIGHT_ZERO_POINT * (uint32_t) chunk->sum);

		((FloatVector *) (out + first_output))[r] +=
		    __builtin_convertvector(dots, FloatVector) * chunk->scale *
		    ((const FloatVector *) (weights->scales + first_output))[r];
	}
}

static TARGET void
dense_quantized(const NnQuantizedWeights *weights, const float *in, float *out)
{
	NN_ASSERT(weights->padded_out_dims % NN_LANES == 0);

	InputChunk chunk;

	for (int remaining_count = weights->in_dims; remaining_count > 0; remaining_count -= NN_INPUT_CHUNK_SIZE)
	{
		int output = 0;

		chunk.first_input = weights->in_dims - remaining_count;
		quantize_input_chunk(in + chunk.first_input, NN_MIN(remaining_count, NN_INPUT_CHUNK_SIZE), &chunk);
		UNROLL
		for (int register_count = 4; register_count >= REGISTERS_PER_BLOCK; register_count /= 2)
			for (; output + register_count * FLOATS_PER_REGISTER <= weights->padded_out_dims;
			     output += register_count * FLOATS_PER_REGISTER)
				compute_quantized_tile(weights, &chunk, output, out, register_count);
	}
}

INLINE FloatVector
replace_masked_lanes(Ints mask, FloatVector values, float replacement)
{
	return (FloatVector) (((Ints) values & ~mask) | ((Ints) ((FloatVector){0} + replacement) & mask));
}

/* exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2. The C library's expf differs between machines. */
INLINE FloatVector
compute_exp(FloatVector x)
{
	const float rounding_constant = 0x1.8p23F;

	x = replace_masked_lanes(x > 87.0F, x, 87.0F);
	x = replace_masked_lanes(x < -87.0F, x, -87.0F);

	FloatVector shifted = x * 1.44269504F + rounding_constant;
	FloatVector n = shifted - rounding_constant;
	FloatVector r = x - n * 0.693359375F + n * 2.12194440e-4F;
	FloatVector series = r * (1 / 720.0F) + 1 / 120.0F;

	series = (((series * r + 1 / 24.0F) * r + 1 / 6.0F) * r + 0.5F) * r + 1;
	return (series * r + 1) * (FloatVector) ((((Ints) shifted + 127) & 0xFF) << 23);
}

static TARGET void
silu(float *values, int count)
{
	NN_ASSERT(count % NN_LANES == 0);

	for (FloatVector *x = (FloatVector *) values; x < (FloatVector *) (values + count); x++)
		*x = replace_masked_lanes(*x < -87.0F, *x / (1 + compute_exp(-*x)), 0);
}

#ifndef HAS_BLOCK_DOTS
/* Computes the integer dot product of the query with each code of a block. */
INLINE void
compute_block_dots(NnCodeFormat format, const uint8_t *block, const int8_t *query, Ints *dots)
{
	const Ints *codes = (const Ints *) block;

	memset(dots, 0, REGISTERS_PER_BLOCK * sizeof(Ints));
	for (int word = 0; word < format.word_count; word++, codes += REGISTERS_PER_BLOCK)
		for (int shift = 0; shift < 8; shift += format.bits, query += 4)
			for (int r = 0; r < REGISTERS_PER_BLOCK; r++)
				dots[r] =
				    add_byte_products(dots[r], codes[r], shift, format.bits, (Ints){0} + load_word(query));
}
#endif

INLINE void
scan_blocks(NnCodeFormat format, const uint8_t *block, int block_count, NnCodeQuery query, float *keys,
            uint32_t *ids)
{
	for (int i = 0; i < block_count;
	     i++, block += NN_CODE_BLOCK_BYTES(format), keys += NN_LANES, ids += NN_LANES)
	{
		const FloatVector *offsets =
		    (const FloatVector *) block + (size_t) format.word_count * REGISTERS_PER_BLOCK;
		const FloatVector *scales = offsets + REGISTERS_PER_BLOCK;
		Ints dots[REGISTERS_PER_BLOCK];

		compute_block_dots(format, block, query.values, dots);
		UNROLL
		for (int r = 0; r < REGISTERS_PER_BLOCK; r++)
			((FloatVector *) keys)[r] =
			    query.base + offsets[r] +
			    scales[r] * (query.dot_scale * __builtin_convertvector(dots[r], FloatVector) + query.bias);
		memcpy(ids, scales + REGISTERS_PER_BLOCK, NN_LANES * sizeof(uint32_t));
	}
}

static TARGET void
scan_codes(NnCodeFormat format, const uint8_t *blocks, int block_count, const NnCodeQuery *query, float *keys,
           uint32_t *ids)
{
	NN_ASSERT(format.bits == 1 || format.bits == 2 || format.bits == 4 || format.bits == 8);

	/* Unrolling specializes scan_blocks for each bit width, with constant shifts and masks. */
	UNROLL
	for (int bits = 1; bits <= 8; bits *= 2)
		if (format.bits == bits)
			scan_blocks((NnCodeFormat){bits, format.word_count}, blocks, block_count, *query, keys, ids);
}

INLINE int32_t
dot_packed_code(const uint8_t *code, int padded_size, int bits, const int8_t *query)
{
	Ints sums[2] = {0};

	for (int offset = 0; offset < padded_size; offset += REGISTER_BYTES)
	{
		UNROLL
		for (int field = 0; field < 4; field++)
			if (field * bits < 8)
				sums[field % 2] =
				    add_byte_products(sums[field % 2], *(const Ints *) (code + offset), field * bits, bits,
				                      *(const Ints *) (query + (size_t) field * padded_size + offset));
	}
	return sum_lanes(sums[0] + sums[1]);
}

INLINE void
dot_packed_codes(NnPackedCodes codes, int bits, const int8_t *query, int32_t *dots)
{
	const int padded_size =
	    (codes.code_size + NN_PACKED_ALIGNMENT - 1) / NN_PACKED_ALIGNMENT * NN_PACKED_ALIGNMENT;

	for (size_t i = 0, prefetch_offset = 0; i < (size_t) codes.count; i++)
	{
		for (; codes.prefetch_address != NULL && prefetch_offset < (i + 1) * codes.stride;
		     prefetch_offset += 64)
			__builtin_prefetch(codes.prefetch_address + prefetch_offset);
		dots[i] = dot_packed_code(codes.data + i * codes.stride, padded_size, bits, query);
	}
}

static TARGET void
dot_packed(const NnPackedCodes *codes, const int8_t *query, int32_t *dots)
{
	NN_ASSERT(codes->bits == 2 || codes->bits == 4 || codes->bits == 8);

	if (codes->bits == 8)
		dot_packed_codes(*codes, 8, query, dots);
	else if (codes->bits == 4)
		dot_packed_codes(*codes, 4, query, dots);
	else
		dot_packed_codes(*codes, 2, query, dots);
}

/* Scalar loops, which the compiler vectorizes for each level. */
static TARGET void
quantize_int8(const float *restrict vector, const float *restrict origin, int dims, NnInt8Vector *out)
{
	int8_t *restrict values = out->values;
	NnFloatBits max_magnitude = {.bits = 0};
	int32_t sum = 0;
	int32_t sq_norm = 0;

	for (int i = 0; i < dims; i++)
		max_magnitude.bits = update_max_magnitude_bits(max_magnitude.bits, vector[i] - origin[i]);

	/* The lower limit keeps the scale's inverse finite. */
	const float scale = max_magnitude.value > 1e-28F ? max_magnitude.value / 127 : 1e-30F;
	const float inverse_scale = 1 / scale;

	for (int i = 0; i < dims; i++)
	{
		const int32_t value = (int32_t) ((vector[i] - origin[i]) * inverse_scale + 128.5F) - 128;

		values[i] = (int8_t) value;
		sum += value;
		sq_norm += value * value;
	}
	out->scale = scale;
	out->sum = sum;
	out->sq_norm = sq_norm;
}

static TARGET int
find_below(const float *keys, int count, float threshold, uint32_t *positions)
{
	NN_ASSERT(count % NN_LANES == 0);

	int position_count = 0;

	for (int offset = 0; offset < count; offset += NN_LANES)
	{
		uint32_t mask = 0;

		UNROLL
		for (int r = 0; r < REGISTERS_PER_BLOCK; r++)
			mask |= compute_less_mask(((const FloatVector *) (keys + offset))[r], threshold)
			        << (r * FLOATS_PER_REGISTER);
#ifdef HAS_STORE_POSITIONS
		position_count += store_positions(mask, offset, positions + position_count);
#else
		for (; mask != 0; mask &= mask - 1)
			positions[position_count++] = offset + __builtin_ctz(mask);
#endif
	}
	return position_count;
}

static TARGET void
compute_strided_minima(const float *restrict keys, int count, float *restrict minima, int stride)
{
	NN_ASSERT(count % NN_LANES == 0 && stride % NN_LANES == 0);

	for (int column = 0; column < stride; column += FLOATS_PER_REGISTER)
	{
		FloatVector minimum = (FloatVector){0} + __builtin_inff();

		for (int index = column; index < count; index += stride)
		{
			const FloatVector key = *(const FloatVector *) (keys + index);
			const Ints is_smaller = key < minimum;

			minimum = (FloatVector) (((Ints) key & is_smaller) | ((Ints) minimum & ~is_smaller));
		}
		*(FloatVector *) (minima + column) = minimum;
	}
}

/*
 * Rank sort: an item's index is the number of smaller items. It makes more comparisons than an exchange sort,
 * but has no data-dependent branches.
 */
static TARGET void
sort_small(uint64_t *items, int count)
{
	NN_ASSERT(count >= 0 && count <= NN_SMALL_SORT_MAX);

	int64_t signed_items[NN_SMALL_SORT_MAX + DOUBLES_PER_REGISTER];

	for (int i = 0; i < count; i++)
		signed_items[i] = (int64_t) (items[i] ^ 1ULL << 63);
	*(Longs *) (signed_items + count) = (Longs){0};
	for (int first_input = 0; first_input < count; first_input += DOUBLES_PER_REGISTER)
	{
		const Longs current_items = *(const Longs *) (signed_items + first_input);
		Longs ranks = {0};

		for (int i = 0; i < count; i++)
			ranks -= current_items > signed_items[i];
		for (int lane = 0; lane < DOUBLES_PER_REGISTER && first_input + lane < count; lane++)
			items[ranks[lane]] = (uint64_t) signed_items[first_input + lane] ^ 1ULL << 63;
	}
}

#define KERNEL_TABLE                                                                                         \
	{                                                                                                        \
		.squared_l2 = squared_l2, .dot = dot, .dense = dense, .dense_quantized = dense_quantized,            \
		.silu = silu, .scan_codes = scan_codes, .dot_packed = dot_packed, .quantize_int8 = quantize_int8,    \
		.find_below = find_below, .compute_strided_minima = compute_strided_minima, .sort_small = sort_small \
	}

#endif
