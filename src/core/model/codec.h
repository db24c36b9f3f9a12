/*
 * The serialized form of a model. Format 1 is little-endian, with IEEE floats:
 *
 *    0  4 bytes  "NNEM"
 *    4  u32      format version
 *    8  u32      method: an NnMethod other than auto
 *   12  u32      metric: an NnModelMetric
 *   16  u32      in_dims, 1 to NN_MAX_DIMS
 *   20  u32      out_dims, 1 to NN_MAX_DIMS
 *   24  f64      scale, 1e-100 to 1e100
 *   32  u32      layer count, 1 to NN_MODEL_MAX_LAYERS
 *   36  u32      history count, at most NN_MODEL_MAX_HISTORY
 *   40  u32      rows in the sample, below 2^31
 *   44  f32      holdout recall, 0 to 1 or NaN
 *   48  f32      the same for PCA
 *   52           for each epoch recorded: u32 epoch, u32 step, f32 loss, f32 recall, 4 f32 hit rates
 *                in_dims f32: the mean
 *                for each layer: u32 source, u32 type, u32 activation, u32 out_dims (1 to NN_MAX_DIMS),
 *                  its weights, and out_dims f32 biases
 *                u32 holdout count, at most NN_MODEL_MAX_HOLDOUT_ROWS, and a u32 digest of each such row
 *   end - 8  u64 nn_model_compute_checksum of all preceding bytes
 *
 * A layer's type is 0 for hidden, 1 for output, or 2 for hidden and quantized. Its weights are f32, a row of
 * out_dims per input. A quantized layer instead has out_dims f32 scales, and then for each output one u8 per
 * input, padded to a multiple of 4. The weight is (u8 - 128) * scale.
 *
 * A layer reads the input or an earlier layer that is not an output, and the last layer is an output. The
 * layers hold at most NN_MODEL_MAX_WEIGHTS. A pca or linear model has one or two. New methods and activations
 * take new numbers in the same format.
 */
#ifndef NN_MODEL_CODEC_H
#define NN_MODEL_CODEC_H

#include "core/model/model.h"

/* Returns the number of bytes that nn_model_encode writes, a multiple of 4. */
size_t nn_model_get_encoded_size(const NnModel *model);

/* Writes nn_model_get_encoded_size(model) bytes, including the checksum. */
void nn_model_encode(const NnModel *model, uint8_t *bytes);

/*
 * Validates and decodes untrusted bytes. Allocates in `arena`, and keeps no pointer into `bytes`. Returns
 * NN_UNKNOWN_VERSION for a format, method, metric, layer type or activation that this release lacks,
 * NN_CORRUPT for any other invalid input, or NN_NO_MEMORY.
 */
NnStatus nn_model_decode(NnArena *arena, const uint8_t *bytes, size_t size, NnModel *model);

/* Returns the checksum of `size` bytes, a multiple of 4. It detects accidental corruption, not forgery. */
uint64_t nn_model_compute_checksum(const uint8_t *bytes, size_t size);

#endif
