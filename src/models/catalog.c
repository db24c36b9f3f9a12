/*
 * Stores and looks up named models.
 *
 * The schema can contain relations that store_guard.c has not checked, so each one is untrusted until its
 * kind and columns are checked. Rows are read and written without the executor, so that no view, rule,
 * trigger, policy, default or constraint from the owner can run with the caller's privileges.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "models/catalog.h"
#include "models/reducer.h"
#include "pg/compat.h"

enum
{
	COLUMN_MODEL,
	COLUMN_SAVED_AT,
	COLUMN_COUNT
};

static void
check_name(const char *name)
{
	if (name[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("model name must not be empty"));
	if (strlen(name) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
		        errmsg("model name is longer than the limit of %d bytes", NAMEDATALEN - 1));
}

static void
report_missing(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("model \"%s\" does not exist", name),
	        errhint("nnembed_models lists the models, and nnembed_jobs those in training."));
}

int
nn_catalog_errhint_grant(const char *name)
{
	return errhint("The model's owner can GRANT SELECT ON %s TO %s.",
	               quote_qualified_identifier(NN_STORE_SCHEMA, name),
	               quote_identifier(GetUserNameFromId(GetUserId(), false)));
}

static void
report_denied(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
	        errmsg("permission denied for model \"%s\"", name), nn_catalog_errhint_grant(name));
}

bool
nn_catalog_is_model_table(Relation relation)
{
	TupleDesc tuple_desc = RelationGetDescr(relation);

	return relation->rd_rel->relkind == RELKIND_RELATION && relation->rd_rel->relam == HEAP_TABLE_AM_OID &&
	       tuple_desc->natts == COLUMN_COUNT &&
	       TupleDescAttr(tuple_desc, COLUMN_SAVED_AT)->atttypid == TIMESTAMPTZOID &&
	       !TupleDescAttr(tuple_desc, COLUMN_SAVED_AT)->attgenerated &&
	       !TupleDescAttr(tuple_desc, COLUMN_MODEL)->attgenerated &&
	       !TupleDescAttr(tuple_desc, COLUMN_MODEL)->attisdropped &&
	       TupleDescAttr(tuple_desc, COLUMN_MODEL)->atttypid == nn_reducer_get_type_oid();
}

/* Row-level security policies are not evaluated here, so roles that are subject to them are denied. */
static bool
can_read_table(Oid table)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(table, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK &&
	       check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;
}

/* Opens the relation of this name in the store, of any kind, or returns NULL. */
static Relation
open_store_relation(const char *name, LOCKMODE lock_mode)
{
	return relation_openrv_extended(makeRangeVar(NN_STORE_SCHEMA, pstrdup(name), -1), lock_mode, true);
}

/* Opens the model's table, or returns NULL if the name is unused. */
static Relation
open_model(const char *name, LOCKMODE lock_mode)
{
	check_name(name);

	Relation table = open_store_relation(name, lock_mode);

	if (table != NULL && !nn_catalog_is_model_table(table))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("%s is not a model", quote_qualified_identifier(NN_STORE_SCHEMA, name)));
	return table;
}

/* A NULL `snapshot` reads the latest committed row. */
static bool
read_row_with_snapshot(Relation table, Snapshot snapshot, NnStoredModel *stored)
{
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, snapshot, 0, NULL);
	HeapTuple row = systable_getnext(scan);
	Datum values[COLUMN_COUNT];
	bool nulls[COLUMN_COUNT] = {true, true};

	if (row != NULL)
		heap_deform_tuple(row, RelationGetDescr(table), values, nulls);

	bool found = !nulls[COLUMN_MODEL] && !nulls[COLUMN_SAVED_AT];

	if (found)
		*stored = (NnStoredModel){datumCopy(values[COLUMN_MODEL], false, -1),
		                          DatumGetTimestampTz(values[COLUMN_SAVED_AT])};
	systable_endscan(scan);
	return found;
}

/*
 * A model newer than the snapshot is visible, like a new function, so that it is usable after nnembed_wait.
 */
static bool
read_row(Relation table, NnStoredModel *stored)
{
	return (ActiveSnapshotSet() && read_row_with_snapshot(table, GetActiveSnapshot(), stored)) ||
	       read_row_with_snapshot(table, NULL, stored);
}

bool
nn_catalog_is_restoring(void)
{
	return !check_function_bodies; /* every dump turns this off */
}

bytea *
nn_catalog_find_model(const char *name, bool *is_denied)
{
	*is_denied = false;
	if (IsBinaryUpgrade || strlen(name) >= NAMEDATALEN)
		return NULL;

	Relation table = open_store_relation(name, AccessShareLock);
	NnStoredModel stored;
	bytea *encoded = NULL;

	if (table == NULL)
		return NULL;
	PushActiveSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
	if (nn_catalog_is_model_table(table) && read_row(table, &stored))
	{
		*is_denied = !can_read_table(RelationGetRelid(table));
		if (!*is_denied)
			encoded = nn_reducer_copy_encoded_model(stored.reducer);
	}
	PopActiveSnapshot();
	relation_close(table, NoLock);
	return encoded;
}

NnStoredModel
nn_catalog_get_model(const char *name)
{
	Relation table = open_model(name, AccessShareLock);
	NnStoredModel stored = {0};

	if (table != NULL && !can_read_table(RelationGetRelid(table)))
		report_denied(name);
	if (table == NULL || !read_row(table, &stored))
		report_missing(name);
	relation_close(table, NoLock);
	return stored;
}

bool
nn_catalog_try_get_model(Oid table, NnStoredModel *stored)
{
	if (get_rel_namespace(table) != get_namespace_oid(NN_STORE_SCHEMA, false) || !can_read_table(table))
		return false;

	Relation relation = try_relation_open(table, AccessShareLock);

	if (relation == NULL)
		return false;

	bool found = nn_catalog_is_model_table(relation) && read_row(relation, stored);

	relation_close(relation, NoLock);
	return found;
}

/* Serializes saving and dropping under one name, even while no table has that name. */
static Relation
open_for_change(const char *name)
{
	uint32 hash = hash_bytes((const unsigned char *) name, (int) strlen(name));

	LockDatabaseObject(get_namespace_oid(NN_STORE_SCHEMA, false), hash, 0, ExclusiveLock);

	Relation table = open_model(name, RowExclusiveLock);

	if (table != NULL && !has_privs_of_role(GetUserId(), table->rd_rel->relowner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		        errmsg("must be owner of model \"%s\"", name));
	return table;
}

/* Opens the table to write to, or returns NULL if it must be created. */
static Relation
open_for_save(const char *name)
{
	Relation table = open_for_change(name);

	if (table == NULL)
	{
		AclResult access =
		    nn_schema_aclcheck(get_namespace_oid(NN_STORE_SCHEMA, false), GetUserId(), ACL_CREATE);

		aclcheck_error(access, OBJECT_SCHEMA, NN_STORE_SCHEMA);
		return NULL;
	}
	/*
	 * Otherwise a role could create the table first, and read the model that a superuser later saves in it.
	 */
	if (!is_member_of_role_nosuper(GetUserId(), table->rd_rel->relowner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		        errmsg("model \"%s\" belongs to another role", name),
		        errdetail("Replacing it would show the new model to that role."),
		        errhint("SET ROLE to its owner, or drop it first."));
	if (RelationGetIndexList(table) != NIL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("cannot replace model \"%s\" because its table has an index", name));
	return table;
}

void
nn_catalog_reserve_name(const char *name)
{
	Relation table = open_for_save(name);

	if (table != NULL)
		relation_close(table, NoLock);
}

static void
run_ddl(const char *command)
{
	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(command, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run: %s", command);
	SPI_finish();
}

/* Without a replica identity, replacing the row would break a publication of all tables. */
static void
create_table(const char *name)
{
	const char *table = quote_qualified_identifier(NN_STORE_SCHEMA, name);

	run_ddl(
	    psprintf("CREATE TABLE %s (model %s NOT NULL, saved_at pg_catalog.timestamptz NOT NULL) USING heap;"
	             "ALTER TABLE %s REPLICA IDENTITY FULL",
	             table, format_type_be_qualified(nn_reducer_get_type_oid()), table));
}

static void
replace_row(Relation table, Datum reducer)
{
	Datum values[COLUMN_COUNT] = {[COLUMN_MODEL] = PointerGetDatum(PG_DETOAST_DATUM(reducer)),
	                              [COLUMN_SAVED_AT] = TimestampTzGetDatum(GetCurrentTimestamp())};
	bool nulls[COLUMN_COUNT] = {false, false};
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, NULL, 0, NULL);
	HeapTuple old_tuple;

	while ((old_tuple = systable_getnext(scan)) != NULL)
		CatalogTupleDelete(table, &old_tuple->t_self);
	systable_endscan(scan);
	CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), values, nulls));
	CommandCounterIncrement();
}

void
nn_catalog_save_model(const char *name, Datum reducer)
{
	Relation table = open_for_save(name);

	if (table == NULL)
	{
		create_table(name);
		table = open_for_save(name);
	}
	if (table == NULL)
		elog(ERROR, "the table of model \"%s\" does not exist after its creation", name);
	replace_row(table, reducer);
	relation_close(table, NoLock);
}

void
nn_catalog_drop_model(const char *name)
{
	Relation table = open_for_change(name);

	if (table == NULL)
		report_missing(name);
	relation_close(table, NoLock);
	run_ddl(psprintf("DROP TABLE %s", quote_qualified_identifier(NN_STORE_SCHEMA, name)));
}
