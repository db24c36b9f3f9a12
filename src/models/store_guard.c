/*
 * Restricts the schema nnembed_store to model tables.
 *
 * Saving, restoring and renaming a model and changing its owner all need the CREATE privilege on the schema,
 * which would also allow any other object. So the guard checks the catalog state that a command produces:
 *
 * 1. An event trigger on ddl_command_start loads this library, which installs object_access_hook.
 * 2. The hook records each object that the command creates, moves or redefines, including implicit ones such
 *    as shell operators. It cannot check them yet, because their new catalog rows are not visible.
 * 3. An event trigger on ddl_command_end checks the recorded objects, as does commit for any that remain.
 *
 * The cost is proportional to the objects that a command changes, and independent of the number of models.
 * Objects that are already in the schema can still be used, renamed, moved out and dropped.
 *
 * EXPLAIN ANALYZE of CREATE TABLE AS or CREATE MATERIALIZED VIEW fires no event trigger, so the hook sees it
 * only in a backend that has already loaded the library.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_event_trigger.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "models/catalog.h"
#include "models/store_guard.h"

#define START_TRIGGER_NAME "nnembed_store_guard_start"

/* An object to check when the command ends. It may have been dropped by then. */
typedef struct PendingCheck
{
	Oid class_id;
	Oid object_id; /* for pg_inherits, the child table */
	Oid parent_id; /* for pg_inherits only */
	SubTransactionId subtransaction_id;
} PendingCheck;

static object_access_hook_type previous_object_access_hook;

/* In TopTransactionContext, oldest first: a subtransaction and its children have a suffix of the list. */
static List *pending_checks;

/* False where nnembed is absent or not yet updated, and where a superuser has disabled the trigger. */
static bool
is_guard_enabled(void)
{
	HeapTuple tuple = SearchSysCache1(EVENTTRIGGERNAME, CStringGetDatum(START_TRIGGER_NAME));

	if (tuple == NULL)
		return false;

	bool is_enabled = ((Form_pg_event_trigger) GETSTRUCT(tuple))->evtenabled != TRIGGER_DISABLED;

	ReleaseSysCache(tuple);
	return is_enabled;
}

static bool
is_guarded_schema(Oid schema_id)
{
	return OidIsValid(schema_id) && schema_id == get_namespace_oid(NN_STORE_SCHEMA, true) &&
	       is_guard_enabled();
}

/*
 * A superuser must be able to restore whatever the schema holds. With --use-set-session-authorization, the
 * restore creates each object as its owner. Code that runs under a temporary user ID is not part of a
 * restore.
 */
static bool
is_user_exempt(void)
{
	return superuser() || (nn_catalog_is_restoring() && !InLocalUserIdChange() &&
	                       !InSecurityRestrictedOperation() && superuser_arg(GetAuthenticatedUserId()));
}

static void
reject_object(const char *description)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
	        errmsg("permission denied to define %s", description),
	        errdetail("Schema \"%s\" accepts only model tables, which are heap tables with a reducer column, "
	                  "a timestamptz column and no inheritance.",
	                  NN_STORE_SCHEMA),
	        errhint("Use another schema. To create a model, call nnembed_save or nnembed_train."));
}

/* The description is made here because a relation that is being created has no visible pg_class row. */
static void
reject_relation(const char *name)
{
	reject_object(psprintf("relation %s", quote_qualified_identifier(NN_STORE_SCHEMA, name)));
}

/* An OID column of an object's visible catalog row, or InvalidOid if there is no such row. */
static Oid
get_oid_column(Oid class_id, Oid object_id, AttrNumber column)
{
	Relation catalog = table_open(class_id, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(catalog, get_object_attnum_oid(class_id), object_id);
	Oid value = InvalidOid;

	Assert(TupleDescAttr(RelationGetDescr(catalog), column - 1)->atttypid == OIDOID);
	if (tuple != NULL)
	{
		bool is_null;

		value = DatumGetObjectId(heap_getattr(tuple, column, RelationGetDescr(catalog), &is_null));
		Assert(!is_null);
		heap_freetuple(tuple);
	}
	table_close(catalog, AccessShareLock);
	return value;
}

/* The catalog column that holds the schema, or InvalidAttrNumber if such objects are not schema members. */
static AttrNumber
get_schema_column(Oid class_id)
{
	if (class_id == ExtensionRelationId)
		return Anum_pg_extension_extnamespace;
	/* A constraint is part of its table or domain. */
	if (class_id == ConstraintRelationId || !is_objectclass_supported(class_id))
		return InvalidAttrNumber;
	return get_object_attnum_namespace(class_id);
}

static bool
is_in_store(Oid class_id, Oid object_id)
{
	Assert(get_schema_column(class_id) != InvalidAttrNumber);
	if (class_id == RelationRelationId)
		return is_guarded_schema(get_rel_namespace(object_id));
	return is_guarded_schema(get_oid_column(class_id, object_id, get_schema_column(class_id)));
}

static bool
is_index_kind(char relkind)
{
	return relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX;
}

/* Whether the visible catalog rows describe a model table without inheritance. */
static bool
is_valid_model_table(Oid relation_id)
{
	if (get_rel_relkind(relation_id) != RELKIND_RELATION)
		return false;

	Relation table = relation_open(relation_id, AccessShareLock);
	bool is_valid = nn_catalog_is_model_table(table) && !has_superclass(relation_id) &&
	                find_inheritance_children(relation_id, NoLock) == NIL;

	relation_close(table, AccessShareLock);
	return is_valid;
}

/* An index is always in the schema of its table, which is checked instead. */
static void
check_relation(Oid relation_id)
{
	if (is_in_store(RelationRelationId, relation_id) && !is_index_kind(get_rel_relkind(relation_id)) &&
	    !is_valid_model_table(relation_id))
		reject_relation(get_rel_name(relation_id));
}

/* The hook reports the removal of an inheritance link in the same way as its creation. */
static void
check_inheritance(Oid child_id, Oid parent_id)
{
	if ((is_in_store(RelationRelationId, child_id) || is_in_store(RelationRelationId, parent_id)) &&
	    list_member_oid(find_inheritance_children(parent_id, NoLock), child_id))
	{
		check_relation(child_id);
		check_relation(parent_id);
	}
}

/* A row type or an array type exists only with its relation or element type, which is checked instead. */
static bool
is_dependent_type(Oid type_id)
{
	return OidIsValid(get_typ_typrelid(type_id)) || OidIsValid(get_element_type(type_id));
}

static void
check_object(const PendingCheck *check)
{
	if (check->class_id == RelationRelationId)
		check_relation(check->object_id);
	else if (check->class_id == InheritsRelationId)
		check_inheritance(check->object_id, check->parent_id);
	else if (check->class_id == RewriteRelationId) /* on PostgreSQL 15, a rule can turn a table into a view */
		check_relation(get_oid_column(RewriteRelationId, check->object_id, Anum_pg_rewrite_ev_class));
	else if (is_in_store(check->class_id, check->object_id) &&
	         !(check->class_id == TypeRelationId && is_dependent_type(check->object_id)))
		reject_object(getObjectDescription(&(ObjectAddress){check->class_id, check->object_id, 0}, false));
}

/* The position of the first entry that was recorded in this subtransaction or one of its children. */
static int
find_first_check(SubTransactionId subtransaction_id)
{
	int position = list_length(pending_checks);

	while (position > 0 &&
	       ((PendingCheck *) list_nth(pending_checks, position - 1))->subtransaction_id >= subtransaction_id)
		position--;
	return position;
}

/*
 * Entries of enclosing subtransactions stay pending: the state that a nested command sees can still be rolled
 * back, and its error can be caught.
 */
static void
run_pending_checks(void)
{
	int first = find_first_check(GetCurrentSubTransactionId());

	Assert(IsTransactionState());
	if (first == list_length(pending_checks))
		return;
	CommandCounterIncrement();
	for (int i = first; i < list_length(pending_checks); i++)
		check_object(list_nth(pending_checks, i));
	while (list_length(pending_checks) > first)
	{
		pfree(llast(pending_checks));
		pending_checks = list_delete_last(pending_checks);
	}
}

static void
add_pending_check(Oid class_id, Oid object_id, Oid parent_id)
{
	MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);
	PendingCheck *check = palloc(sizeof(PendingCheck));

	Assert(OidIsValid(parent_id) == (class_id == InheritsRelationId));
	*check = (PendingCheck){class_id, object_id, parent_id, GetCurrentSubTransactionId()};
	pending_checks = lappend(pending_checks, check);
	MemoryContextSwitchTo(old_context);
}

/*
 * A new relation has a relcache entry before its catalog rows are visible, so it can be rejected before
 * CREATE TABLE AS writes any row. No other backend can see it, so it needs no lock.
 */
static void
check_new_relation(Oid relation_id)
{
	Relation relation = RelationIdGetRelation(relation_id);

	if (relation == NULL)
		elog(ERROR, "could not open new relation with OID %u", relation_id);
	if (is_guarded_schema(RelationGetNamespace(relation)) && !is_index_kind(relation->rd_rel->relkind) &&
	    !nn_catalog_is_model_table(relation))
		reject_relation(RelationGetRelationName(relation));
	RelationClose(relation);
}

static void
record_creation(Oid class_id, Oid object_id, int column, const ObjectAccessPostCreate *details)
{
	if (class_id == RelationRelationId && column == 0)
	{
		/* An internal relation is a TOAST table, or the transient heap of a rewrite such as VACUUM FULL. */
		if (!details->is_internal)
			check_new_relation(object_id);
	}
	else if (class_id == RewriteRelationId || get_schema_column(class_id) != InvalidAttrNumber)
		add_pending_check(class_id, object_id, InvalidOid);
}

/*
 * The catalogs still show the object as it was before the change. One that was outside the store may be
 * moving in, and a model table may be ceasing to be one. Any other object in the store may change, except in
 * its columns.
 */
static void
record_alteration(Oid class_id, Oid object_id, int column, const ObjectAccessPostAlter *details)
{
	if (class_id == InheritsRelationId)
		add_pending_check(class_id, object_id, details->auxiliary_id);
	else if (get_schema_column(class_id) != InvalidAttrNumber &&
	         (column != 0 || !is_in_store(class_id, object_id) ||
	          (class_id == RelationRelationId && is_valid_model_table(object_id))))
		add_pending_check(class_id, object_id, InvalidOid);
}

/* Runs before the drop. A DROP ... CASCADE elsewhere may remove a column of any table that is not a model. */
static void
record_column_drop(Oid relation_id)
{
	if (is_in_store(RelationRelationId, relation_id) && is_valid_model_table(relation_id))
		add_pending_check(RelationRelationId, relation_id, InvalidOid);
}

static void
handle_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *details)
{
	if (previous_object_access_hook != NULL)
		previous_object_access_hook(access, class_id, object_id, column, details);
	if (access == OAT_POST_CREATE && !is_user_exempt())
		record_creation(class_id, object_id, column, details);
	else if (access == OAT_POST_ALTER && !is_user_exempt())
		record_alteration(class_id, object_id, column, details);
	else if (access == OAT_DROP && class_id == RelationRelationId && column != 0 && !is_user_exempt())
		record_column_drop(object_id);
}

static void
handle_transaction_event(XactEvent event, void *callback_arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		run_pending_checks();
	pending_checks = NIL;
}

static void
handle_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction_id,
                            SubTransactionId parent_id, void *callback_arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		pending_checks = list_truncate(pending_checks, find_first_check(subtransaction_id));
}

/* The function of both event triggers. On ddl_command_start, its only purpose is to load the library. */
PG_FUNCTION_INFO_V1(nn_store_guard);
Datum
nn_store_guard(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
		        errmsg("nnembed_store_guard can be called only as an event trigger"));
	if (strcmp(((EventTriggerData *) fcinfo->context)->event, "ddl_command_end") == 0)
		run_pending_checks();
	PG_RETURN_VOID();
}

void
nn_store_guard_init(void)
{
	Assert(object_access_hook != handle_object_access);
	previous_object_access_hook = object_access_hook;
	object_access_hook = handle_object_access;
	RegisterXactCallback(handle_transaction_event, NULL);
	RegisterSubXactCallback(handle_subtransaction_event, NULL);
}
