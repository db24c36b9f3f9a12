/* Detoasts a repeated argument once. */
#include "postgres.h"

#include "pg/compat.h"
#include "pg/repeated_arg.h"

/* The key is the compressed value or its TOAST pointer, which is unique within a transaction. */
typedef struct CachedArg
{
	struct varlena *key;
	Size key_capacity;
	struct varlena *detoasted; /* NULL until two consecutive calls have had this key */
} CachedArg;

static void
store_key(CachedArg *cached, const struct varlena *value, MemoryContext context)
{
	const Size size = VARSIZE_ANY(value);

	if (cached->detoasted != NULL)
		pfree(cached->detoasted);
	cached->detoasted = NULL;
	if (cached->key == NULL || size > cached->key_capacity)
	{
		cached->key = cached->key ? repalloc(cached->key, size) : MemoryContextAlloc(context, size);
		cached->key_capacity = size;
	}
	memcpy(cached->key, value, size);
}

Datum
nn_get_cached_arg(FunctionCallInfo fcinfo, int position)
{
	Assert((position == 0 || position == 1) && !PG_ARGISNULL(position));

	struct varlena *value = PG_GETARG_RAW_VARLENA_P(position);
	FmgrInfo *function = fcinfo->flinfo;

	if (function == NULL || !(VARATT_IS_EXTERNAL_ONDISK(value) || VARATT_IS_COMPRESSED(value)))
		return PointerGetDatum(value);
	if (function->fn_extra == NULL)
		function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, 2 * sizeof(CachedArg));

	CachedArg *cached = (CachedArg *) function->fn_extra + position;
	const Size size = VARSIZE_ANY(value);

	if (cached->key == NULL || VARSIZE_ANY(cached->key) != size || memcmp(cached->key, value, size) != 0)
	{
		store_key(cached, value, function->fn_mcxt);
		return PointerGetDatum(value);
	}
	if (cached->detoasted == NULL)
	{
		const struct varlena *copy = pg_detoast_datum(value);

		cached->detoasted = memcpy(MemoryContextAlloc(function->fn_mcxt, VARSIZE(copy)), copy, VARSIZE(copy));
	}
	return PointerGetDatum(cached->detoasted);
}
