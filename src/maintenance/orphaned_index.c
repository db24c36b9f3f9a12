/* Marks and drops the indexes that an interrupted rebuild leaves behind. */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "index/storage/index_stats.h"
#include "maintenance/lock_conflict.h"
#include "maintenance/orphaned_index.h"

/* An OID follows for uniqueness. The name is the only marker, since TRUNCATE makes an orphan valid. */
#define ORPHAN_NAME_PREFIX "nnembed_retrain_leftover_"

static enum
{
	STAGE_IDLE,
	STAGE_BEFORE_CREATION,
	STAGE_BEFORE_SWAP
} stage;

static Oid original;
static Oid replacement;
static object_access_hook_type previous_hook;

bool
nn_is_orphaned_index(Relation index)
{
	const char *name = RelationGetRelationName(index);
	const char *suffix = name + strlen(ORPHAN_NAME_PREFIX);

	return strncmp(name, ORPHAN_NAME_PREFIX, strlen(ORPHAN_NAME_PREFIX)) == 0 && *suffix != '\0' &&
	       suffix[strspn(suffix, "0123456789")] == '\0';
}

/* The rebuild's first transaction creates one relation. */
static void
record_creation(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (previous_hook != NULL)
		previous_hook(access, catalog, object, column, argument);
	if (stage == STAGE_BEFORE_CREATION && access == OAT_POST_CREATE && catalog == RelationRelationId)
		replacement = object;
}

static void
rename_as_orphan(Oid index)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	RenameRelationInternal(index, psprintf(ORPHAN_NAME_PREFIX "%u", index), true, true);
	CommandCounterIncrement();
	PopActiveSnapshot();
}

/* The original receives no more inserts, so after a crash only the replacement can reveal it. */
static void
flag_replacement(void)
{
	Assert(OidIsValid(replacement) && replacement != original);

	Relation index = index_open(replacement, AccessShareLock);

	nn_stats_set_rebuild_state(index, &(NnRebuildState){.has_orphaned_index = true});
	index_close(index, NoLock);
}

static void
handle_pre_commit(XactEvent event, void *argument)
{
	if (event != XACT_EVENT_PRE_COMMIT || stage == STAGE_IDLE || !OidIsValid(replacement))
		return;
	CommandCounterIncrement();
	if (stage == STAGE_BEFORE_CREATION)
	{
		stage = STAGE_BEFORE_SWAP;
		rename_as_orphan(replacement);

		/* No other transaction can see the index yet, so this succeeds. */
		(void) nn_conflict_try_lock_relation(replacement);
	}
	else if (!get_index_isvalid(original))
	{
		stage = STAGE_IDLE;
		rename_as_orphan(original);
		flag_replacement();
	}
}

void
nn_orphaned_index_track_rebuild(Oid index)
{
	Assert(!OidIsValid(index) || stage == STAGE_IDLE);

	static bool are_hooks_installed;

	if (!are_hooks_installed)
	{
		previous_hook = object_access_hook;
		object_access_hook = record_creation;
		RegisterXactCallback(handle_pre_commit, NULL);
		are_hooks_installed = true;
	}
	stage = OidIsValid(index) ? STAGE_BEFORE_CREATION : STAGE_IDLE;
	original = index;
	replacement = InvalidOid;
}

void
nn_orphaned_index_drop(Oid index)
{
	ObjectAddresses *objects = new_object_addresses();

	/* performDeletion would take an exclusive lock, even when told to work concurrently. */
	add_exact_object_address(&(ObjectAddress){RelationRelationId, index, 0}, objects);
	performMultipleDeletions(objects, DROP_RESTRICT,
	                         PERFORM_DELETION_CONCURRENTLY | PERFORM_DELETION_INTERNAL);
}
