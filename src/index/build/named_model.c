/* Loads the model that an index's "model" option names, and decides whether an unusable one is an error. */
#include "postgres.h"

#include "catalog/index.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/model/codec.h"
#include "index/build/ambuild.h"
#include "index/build/build.h"
#include "index/storage/cache.h"
#include "index/storage/options.h"
#include "models/catalog.h"
#include "pg/compat.h"

/* See nn_build_retain_model. */
static bytea *retained_model;

void
nn_build_retain_model(Relation index)
{
	const NnIndexCache *cache = nn_cache_get(index);
	const char *name = nn_index_get_model_option(index);

	if (retained_model != NULL)
		pfree(retained_model);
	retained_model = NULL;
	if (name == NULL || !cache->codebook.is_user_supplied ||
	    strncmp(name, NameStr(cache->meta.model), NAMEDATALEN) != 0)
		return;

	const size_t size = VARHDRSZ + nn_model_get_encoded_size(&cache->codebook.reducer);

	retained_model = MemoryContextAlloc(TopMemoryContext, size);
	SET_VARSIZE(retained_model, size);
	nn_model_encode(&cache->codebook.reducer, (uint8 *) VARDATA(retained_model));
}

/*
 * Whether the index was defined before this command, in which case a change in its model must not fail the
 * build.
 */
static bool
is_rebuild(const NnBuildState *build)
{
	/* REPACK CONCURRENTLY builds copies of the indexes on the transient table of its rewrite. */
	if (nn_catalog_is_restoring() || OidIsValid(build->heap->rd_rel->relrewrite))
		return true;

	/*
	 * A concurrent build is always of a new index. REINDEX holds a session lock on that index, and CREATE
	 * INDEX only on the table. Unlike a command tag, this also tells them apart where there is no portal.
	 */
	if (build->index_info->ii_Concurrent)
		return CheckRelationLockedByMe(build->index, ShareUpdateExclusiveLock, false);
	return ReindexIsProcessingIndex(RelationGetRelid(build->index)) ||
	       build->index->rd_createSubid == InvalidSubTransactionId;
}

/* A restore can build the index before it loads the model, so a missing model is never an error. */
static void
report_unusable_model(const NnBuildState *build, const char *name, bool is_denied)
{
	const char *index = RelationGetRelationName(build->index);
	const char *owner = GetUserNameFromId(GetUserId(), false);

	if (!is_denied)
		ereport(WARNING, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("model \"%s\" does not exist", name),
		        errdetail("Index \"%s\" trains its own reducer instead.", index),
		        errhint("REINDEX it once the model is there and the table's owner may read it."));
	else
		ereport(is_rebuild(build) ? WARNING : ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		        errmsg("permission denied for model \"%s\" to the table's owner, role \"%s\"", name, owner),
		        is_rebuild(build)
		            ? errdetail(
		                  "Index \"%s\" trains its own reducer instead, until a REINDEX can read the model.",
		                  index)
		            : 0,
		        nn_catalog_errhint_grant(name));
}

NnModel *
nn_build_load_named_model(NnBuildState *build)
{
	const char *name = nn_index_get_model_option(build->index);
	bool is_denied = false;
	const bytea *encoded = name && !retained_model ? nn_catalog_find_model(name, &is_denied) : retained_model;

	if (name != NULL && encoded == NULL)
		report_unusable_model(build, name, is_denied);
	if (encoded == NULL)
		return NULL;

	NnModel *model = palloc(sizeof(NnModel));

	nn_build_check_status(nn_model_decode(&build->arena, (const uint8 *) VARDATA_ANY(encoded),
	                                      VARSIZE_ANY_EXHDR(encoded), model));
	if (model->out_dims > NN_MAX_CODE_DIMS)
		nn_build_check_status(NN_TOO_LARGE);
	namestrcpy(&build->meta.model, name);
	return model;
}

bool
nn_build_check_model_dims(NnBuildState *build, const NnModel *model)
{
	NnMeta *meta = &build->meta;

	if (meta->dims == 0 || meta->dims == model->in_dims)
	{
		meta->dims = model->in_dims;
		meta->dims_fixed = true;
		return true;
	}

	const bool is_existing_index = is_rebuild(build);

	ereport(is_existing_index ? WARNING : ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
	        errmsg("model \"%s\" takes vectors of %d elements, not %d", NameStr(meta->model), model->in_dims,
	               meta->dims),
	        is_existing_index ? errdetail("Index \"%s\" trains its own reducer instead.",
	                                      RelationGetRelationName(build->index))
	                          : 0);
	namestrcpy(&meta->model, "");
	return false;
}
