/*
 * The SQL type `reducer`. A value is a varlena that holds
 *
 *   bytes 0-31   the SHA-256 of the rest, which is the key of the model cache
 *   bytes 32-    the model as core/model/codec.h encodes it, with its own version and checksum
 *
 * Input and output carry only the encoded model, in base64 as text. The digest is always computed here, so a
 * user cannot forge one to reach another model in the cache.
 */
#ifndef NN_MODELS_REDUCER_H
#define NN_MODELS_REDUCER_H

#include "common/sha2.h"
#include "fmgr.h"

#include "core/model/model.h"

/* Keeps a model's text form, which pg_dump needs, well below MaxAllocSize. */
#define NN_REDUCER_MAX_BYTES ((size_t) 256 << 20)

typedef struct NnDigest
{
	uint8 bytes[PG_SHA256_DIGEST_LENGTH];
} NnDigest;

/* Returns the type's OID, or InvalidOid if the extension is not installed in this database. */
Oid nn_reducer_get_type_oid(void);

/* The text input and output functions of the type. Input validates the model. */
PGDLLEXPORT Datum nn_reducer_in(PG_FUNCTION_ARGS);
PGDLLEXPORT Datum nn_reducer_out(PG_FUNCTION_ARGS);

/*
 * Returns `model` as a reducer value in the current memory context. Raises an error above
 * NN_REDUCER_MAX_BYTES. Needs a transaction.
 */
Datum nn_reducer_serialize(const NnModel *model);

/*
 * Decodes `reducer` into `model`, whose memory is allocated in `context`. Raises an error if it is corrupted.
 */
void nn_reducer_deserialize(Datum reducer, MemoryContext context, NnModel *model);

/* Returns the stored digest, and detoasts only that part of the value. */
NnDigest nn_reducer_get_digest(Datum reducer);

/* Returns a copy of the encoded model, without the digest, in the current memory context. */
bytea *nn_reducer_copy_encoded_model(Datum reducer);

/* Raises an error unless `vector` has the input dimensions of `model`. */
static inline void
nn_reducer_check_input_dims(const NnModel *model, NnVector vector)
{
	if (vector.dims != model->in_dims)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
		        errmsg("model takes vectors of %d elements, not %d", model->in_dims, vector.dims));
}

#endif
