/* Defines and reads the index's reloptions, and looks up its operator class. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "core/base/env.h"
#include "index/storage/options.h"
#include "pg/guc.h"

typedef struct IndexOptions
{
	int32 vl_len_;
	int model; /* the string's offset from the start of this struct */
	int dimensions;
	double recall;
} IndexOptions;

static relopt_kind option_kind;

void
nn_index_options_init(void)
{
	option_kind = add_reloption_kind();
	add_string_reloption(option_kind, "model",
	                     "Named model that ranks the candidates, from the next build on.", NULL, NULL,
	                     AccessExclusiveLock);
	add_int_reloption(option_kind, "dimensions", "Length of the vectors, from the next build on.", 0, 1,
	                  NN_MAX_DIMS, AccessExclusiveLock);
	add_real_reloption(option_kind, "recall", "Recall where nnembed.recall is not set.", NN_DEFAULT_RECALL, 0,
	                   1, ShareUpdateExclusiveLock);
}

/* A definition may have been written for pgvector's access methods, whose options do not apply here. */
static Datum
remove_pgvector_options(Datum options, bool emit_notice)
{
	List *options_to_reset = NIL;
	ListCell *cell;

	foreach(cell, untransformRelOptions(options))
	{
		char *name = lfirst_node(DefElem, cell)->defname;

		if (strcmp(name, "m") != 0 && strcmp(name, "ef_construction") != 0 && strcmp(name, "lists") != 0)
			continue;
		if (emit_notice)
			ereport(NOTICE, errmsg("nnembed ignores option \"%s\", and tunes the index itself", name));
		options_to_reset = lappend(options_to_reset, makeDefElem(name, NULL, -1));
	}
	return transformRelOptions(options, options_to_reset, NULL, NULL, false, true);
}

bytea *
nn_amoptions(Datum options, bool validate)
{
	static const relopt_parse_elt fields[] = {
	    {"model", RELOPT_TYPE_STRING, offsetof(IndexOptions, model)},
	    {"dimensions", RELOPT_TYPE_INT, offsetof(IndexOptions, dimensions)},
	    {"recall", RELOPT_TYPE_REAL, offsetof(IndexOptions, recall)},
	};

	return build_reloptions(remove_pgvector_options(options, validate), validate, option_kind,
	                        sizeof(IndexOptions), fields, lengthof(fields));
}

const char *
nn_index_get_model_option(Relation index)
{
	const IndexOptions *options = (const IndexOptions *) index->rd_options;

	return options ? GET_STRING_RELOPTION(options, model) : NULL;
}

int
nn_index_get_dimensions_option(Relation index)
{
	return index->rd_options ? ((const IndexOptions *) index->rd_options)->dimensions : 0;
}

double
nn_index_get_recall(Relation index)
{
	if (nn_guc_recall_is_set || index->rd_options == NULL)
		return nn_guc_recall;
	return ((const IndexOptions *) index->rd_options)->recall;
}

NnMetric
nn_index_get_metric(Relation index)
{
	CatCList *operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(index->rd_opfamily[0]));
	int strategy =
	    operators->n_members ? ((Form_pg_amop) GETSTRUCT(&operators->members[0]->tuple))->amopstrategy : 0;

	ReleaseSysCacheList(operators);
	if (strategy < NN_METRIC_L2 || strategy > NN_METRIC_INNER_PRODUCT)
		elog(ERROR, "operator class of index \"%s\" has no distance operator",
		     RelationGetRelationName(index));
	return strategy;
}

FmgrInfo *
nn_index_get_pgvector_operator(Relation index, NnMetric metric)
{
	const Oid type = index->rd_opcintype[0];

	if (type == ANYARRAYOID)
		return NULL;

	FmgrInfo *function = palloc(sizeof(FmgrInfo));

	fmgr_info(get_opcode(get_opfamily_member(index->rd_opfamily[0], type, type, metric)), function);
	return function;
}
