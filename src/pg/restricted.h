/* Runs other roles' code in a security-restricted operation. */
#ifndef NN_PG_RESTRICTED_H
#define NN_PG_RESTRICTED_H

/* What nn_restricted_end_operation restores. */
typedef struct NnSavedUserContext
{
	Oid user_id;
	int sec_context;
	int guc_nest_level;
} NnSavedUserContext;

/*
 * Switches to `role` and opens a GUC nest level. Until nn_restricted_end_operation or an abort, code cannot
 * change the role or make lasting GUC changes.
 */
NnSavedUserContext nn_restricted_begin_operation(Oid role);

/* Reverts the GUC changes made during the operation, and restores the user ID and security context. */
void nn_restricted_end_operation(NnSavedUserContext saved_context);

#endif
