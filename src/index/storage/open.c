/* Identifies and opens an nnembed index for an SQL function, and switches to its owner. */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/index.h"
#include "commands/defrem.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "index/storage/open.h"
#include "pg/compat.h"

bool
nn_index_is_nnembed(Oid access_method)
{
	return OidIsValid(access_method) && access_method == get_index_am_oid("nnembed", true);
}

Relation
nn_index_open(Oid index_oid, void (*check_privileges)(Oid table_oid))
{
	const Oid table_oid = IndexGetRelation(index_oid, true);
	Relation index = NULL;

	if (OidIsValid(table_oid))
	{
		check_privileges(table_oid);
		LockRelationOid(table_oid, AccessShareLock);
		index = try_relation_open(index_oid, AccessShareLock);
	}

	const char *name = get_rel_name(index_oid);

	if (name != NULL && (index == NULL || !nn_index_is_nnembed(index->rd_rel->relam)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not an nnembed index", name));
	return index;
}

NnSavedUserContext
nn_index_switch_to_owner(Relation index)
{
	const NnSavedUserContext saved_user = nn_restricted_begin_operation(index->rd_rel->relowner);

	nn_restrict_search_path();
	return saved_user;
}
