/* Runs other roles' code in a security-restricted operation. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "pg/restricted.h"

NnSavedUserContext
nn_restricted_begin_operation(Oid role)
{
	Assert(OidIsValid(role));

	NnSavedUserContext saved_context = {.guc_nest_level = NewGUCNestLevel()};

	GetUserIdAndSecContext(&saved_context.user_id, &saved_context.sec_context);
	SetUserIdAndSecContext(role, saved_context.sec_context | SECURITY_RESTRICTED_OPERATION);
	return saved_context;
}

void
nn_restricted_end_operation(NnSavedUserContext saved_context)
{
	Assert(InSecurityRestrictedOperation());

	AtEOXact_GUC(false, saved_context.guc_nest_level);
	SetUserIdAndSecContext(saved_context.user_id, saved_context.sec_context);
}
