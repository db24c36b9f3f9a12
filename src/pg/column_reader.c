/* Checks and reads a column of vectors through SPI. */
#include "postgres.h"

#include "access/relation.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "pg/column_reader.h"
#include "pg/restricted.h"
#include "pg/vector_arg.h"

/* The number of rows that nn_column_check_source reads. */
#define CHECKED_ROW_COUNT 20

/* A DestReceiver that passes each row to a callback, so that the result is never materialized. */
typedef struct ColumnReader
{
	DestReceiver receiver;
	NnVectorCallback callback;
	void *callback_arg;
	MemoryContext row_context;
	double row_count;
	double expected_row_count;
} ColumnReader;

static void
check_column_type(DestReceiver *receiver, int operation, TupleDesc tuple_desc)
{
	nn_vector_check_type(TupleDescAttr(tuple_desc, 0)->atttypid);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	ColumnReader *reader = (ColumnReader *) receiver;
	bool is_null;
	Datum vector = slot_getattr(slot, 1, &is_null);

	reader->row_count++;
	if (is_null)
		return true;

	MemoryContext old_context = MemoryContextSwitchTo(reader->row_context);

	reader->callback(reader->callback_arg, vector,
	                 reader->expected_row_count > 0 ? Min(reader->row_count / reader->expected_row_count, 1)
	                                                : 0);
	MemoryContextSwitchTo(old_context);
	MemoryContextReset(reader->row_context);
	return true;
}

static void
ignore_event(DestReceiver *receiver)
{
}

static Relation
open_source_relation(Oid oid, const char *column)
{
	Relation table = try_relation_open(oid, AccessShareLock);

	if (table == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("the table to read does not exist"));
	if (strlen(column) >= NAMEDATALEN || get_attnum(oid, column) == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
		        errmsg("column \"%s\" of relation \"%s\" does not exist", column,
		               RelationGetRelationName(table)));
	return table;
}

/* Runs a security-restricted operation, so that a view cannot change the role or GUCs that a job inherits. */
static void
run_restricted_query(const char *query, DestReceiver *receiver)
{
	const NnSavedUserContext saved_context = nn_restricted_begin_operation(GetUserId());

	/* A seed reproduces a result only if the rows arrive in the same order. */
	set_config_option("max_parallel_workers_per_gather", "0", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
	                  true, 0, false);
	set_config_option("synchronize_seqscans", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
	                  false);
	if (SPI_execute_extended(query, &(SPIExecuteOptions){.dest = receiver}) < 0)
		elog(ERROR, "could not run: %s", query);
	nn_restricted_end_operation(saved_context);
}

/* `limit` is a count or "ALL". */
static void
scan_column(Relation table, const char *column, const char *limit, NnVectorCallback callback,
            void *callback_arg)
{
	const char *name = quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
	                                              RelationGetRelationName(table));
	const char *query = psprintf("SELECT %s FROM %s LIMIT %s", quote_identifier(column), name, limit);
	ColumnReader reader = {
	    .receiver = {receive_row, check_column_type, ignore_event, ignore_event, DestTuplestore},
	    .callback = callback,
	    .callback_arg = callback_arg,
	    .expected_row_count = table->rd_rel->reltuples};

	if (SPI_connect() != SPI_OK_CONNECT)
		elog(ERROR, "could not connect to SPI");
	reader.row_context = AllocSetContextCreate(CurrentMemoryContext, "nnembed row", ALLOCSET_DEFAULT_SIZES);
	run_restricted_query(query, &reader.receiver);
	SPI_finish();
}

NnSourceColumn
nn_column_check_source(Oid table, const char *column, NnVectorCallback callback, void *callback_arg)
{
	Relation relation = open_source_relation(table, column);
	NnSourceColumn source = {.table = table};
	char relkind = relation->rd_rel->relkind;

	if (relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("cannot train on temporary relation \"%s\" in the background",
		               RelationGetRelationName(relation)),
		        errdetail("Only this connection can read it."),
		        errhint("Train in the query itself, with nnembed_save and nnembed_fit."));

	/* With a view or row-level security, the first rows may take as long as the whole result. */
	bool is_cheap_to_scan = (RELKIND_HAS_STORAGE(relkind) || relkind == RELKIND_PARTITIONED_TABLE) &&
	                        check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;

	scan_column(relation, column, is_cheap_to_scan ? CppAsString2(CHECKED_ROW_COUNT) : "0", callback,
	            callback_arg);
	relation_close(relation, NoLock);
	namestrcpy(&source.column, column);
	return source;
}

void
nn_column_read_vectors(Oid table, const char *column, NnVectorCallback callback, void *callback_arg)
{
	Relation relation = open_source_relation(table, column);

	scan_column(relation, column, "ALL", callback, callback_arg);
	relation_close(relation, NoLock);
}
