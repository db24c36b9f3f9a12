/* The SQL type `reducer`: its layout, input and output. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "common/base64.h"
#include "common/cryptohash.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "core/model/codec.h"
#include "models/reducer.h"
#include "pg/compat.h"
#include "pg/pg_env.h"

typedef struct Reducer
{
	int32 varlena_header;
	NnDigest digest;
	uint8 encoded[FLEXIBLE_ARRAY_MEMBER];
} Reducer;

static size_t
get_encoded_size(const Reducer *reducer)
{
	return VARSIZE(reducer) - offsetof(Reducer, encoded);
}

static Reducer *
allocate_reducer(size_t size)
{
	if (size > NN_REDUCER_MAX_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("model is larger than the limit of %zu MB", NN_REDUCER_MAX_BYTES >> 20));
	return palloc(offsetof(Reducer, encoded) + size);
}

/* Completes a value whose `size` encoded bytes have been written. */
static Datum
set_size_and_digest(Reducer *reducer, size_t size)
{
	pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);

	if (pg_cryptohash_init(hash) < 0 || pg_cryptohash_update(hash, reducer->encoded, size) < 0 ||
	    pg_cryptohash_final(hash, reducer->digest.bytes, sizeof(NnDigest)) < 0)
		elog(ERROR, "could not compute a model's digest: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
	SET_VARSIZE(reducer, offsetof(Reducer, encoded) + size);
	return PointerGetDatum(reducer);
}

static NnStatus
try_decode_model(const Reducer *reducer, size_t size)
{
	NnArena arena = {.env = nn_pg_env_create_unlimited(CurrentMemoryContext)};
	NnModel model;
	NnStatus status = nn_model_decode(&arena, reducer->encoded, size, &model);

	nn_arena_free(&arena);
	return status;
}

/* Completes a value from user input if it decodes as a model. Otherwise reports `sqlstate`. */
static Datum
validate_input(Reducer *reducer, size_t size, int sqlstate, struct Node *error_context)
{
	NnStatus status = try_decode_model(reducer, size);

	if (status == NN_CORRUPT)
		ereturn(error_context, (Datum) 0, errcode(sqlstate), errmsg("invalid input for type reducer"),
		        errdetail("The value is not a model, or is corrupted or incomplete."));
	if (status == NN_UNKNOWN_VERSION)
		ereturn(error_context, (Datum) 0, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("model has an unknown format version"),
		        errhint("It may come from a newer release of nnembed."));
	nn_pg_check_status(status, "read the model");
	return set_size_and_digest(reducer, size);
}

Oid
nn_reducer_get_type_oid(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	Oid schema = InvalidOid;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("nnembed"));

	SysScanDesc scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	HeapTuple tuple = systable_getnext(scan);

	if (tuple != NULL)
		schema = ((Form_pg_extension) GETSTRUCT(tuple))->extnamespace;
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("reducer"),
	                       ObjectIdGetDatum(schema));
}

Datum
nn_reducer_serialize(const NnModel *model)
{
	size_t size = nn_model_get_encoded_size(model);
	Reducer *reducer = allocate_reducer(size);

	nn_model_encode(model, reducer->encoded);
	return set_size_and_digest(reducer, size);
}

void
nn_reducer_deserialize(Datum reducer, MemoryContext context, NnModel *model)
{
	Reducer *detoasted = (Reducer *) PG_DETOAST_DATUM(reducer);
	NnArena arena = {.env = nn_pg_env_create_unlimited(context)};

	nn_pg_check_status(nn_model_decode(&arena, detoasted->encoded, get_encoded_size(detoasted), model),
	                   "read the model");
	if ((Pointer) detoasted != DatumGetPointer(reducer))
		pfree(detoasted);
}

NnDigest
nn_reducer_get_digest(Datum reducer)
{
	const struct varlena *value = (struct varlena *) DatumGetPointer(reducer);
	NnDigest digest;

	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
		value = PG_DETOAST_DATUM_SLICE(reducer, 0, sizeof(digest));
	memcpy(&digest, VARDATA_ANY(value), sizeof(digest));
	return digest;
}

bytea *
nn_reducer_copy_encoded_model(Datum reducer)
{
	return DatumGetByteaPSlice(reducer, sizeof(NnDigest), -1);
}

PG_FUNCTION_INFO_V1(nn_reducer_in);
Datum
nn_reducer_in(PG_FUNCTION_ARGS)
{
	const char *base64 = PG_GETARG_CSTRING(0);
	int length = (int) strlen(base64);
	int capacity = length / 4 * 3 + 3;
	Reducer *reducer = allocate_reducer(capacity);
	int size = pg_b64_decode(base64, length, (void *) reducer->encoded, capacity);

	if (size < 0)
		ereturn(fcinfo->context, (Datum) 0, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		        errmsg("invalid input for type reducer"), errdetail("The value is not base64."),
		        errhint("nnembed_model() returns a model by its name."));
	return validate_input(reducer, size, ERRCODE_INVALID_TEXT_REPRESENTATION, fcinfo->context);
}

PG_FUNCTION_INFO_V1(nn_reducer_out);
Datum
nn_reducer_out(PG_FUNCTION_ARGS)
{
	const Reducer *reducer = (Reducer *) PG_DETOAST_DATUM(PG_GETARG_DATUM(0));
	int size = (int) get_encoded_size(reducer);
	int capacity = pg_b64_enc_len(size);
	char *base64 = palloc0(capacity + 1);

	if (pg_b64_encode((const void *) reducer->encoded, size, base64, capacity) < 0)
		elog(ERROR, "could not encode a model in base64");
	PG_RETURN_CSTRING(base64);
}

PG_FUNCTION_INFO_V1(nn_reducer_recv);
Datum
nn_reducer_recv(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	int size = message->len - message->cursor;
	Reducer *reducer = allocate_reducer(size);

	pq_copymsgbytes(message, (void *) reducer->encoded, size);
	return validate_input(reducer, size, ERRCODE_INVALID_BINARY_REPRESENTATION, NULL);
}

PG_FUNCTION_INFO_V1(nn_reducer_send);
Datum
nn_reducer_send(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(nn_reducer_copy_encoded_model(PG_GETARG_DATUM(0)));
}
