/* Differences between PostgreSQL 15 and 19. */
#ifndef NN_PG_COMPAT_H
#define NN_PG_COMPAT_H

/* Earlier minor releases lack GUC_ALLOW_IN_PARALLEL, which nnembed.recall needs in parallel workers. */
#if PG_VERSION_NUM < 150009 || (PG_VERSION_NUM >= 160000 && PG_VERSION_NUM < 160005)
#error "nnembed needs PostgreSQL 15.9, 16.5, 17.0 or a later release"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* Input functions can report an error without raising it from 16 on. */
#if PG_VERSION_NUM < 160000
#define ereturn(context, value, ...) ereport(ERROR, __VA_ARGS__)
#endif

/* 16 unified the privilege and ownership checks, and made copying optional in tuplesort_getdatum. */
#if PG_VERSION_NUM >= 160000
#include "catalog/pg_namespace_d.h"
#define nn_schema_aclcheck(schema, role, mode) object_aclcheck(NamespaceRelationId, schema, role, mode)
#define nn_owns_relation(relation, role) object_ownercheck(RelationRelationId, relation, role)
#define nn_tuplesort_copy_datum(sort, value, is_null)                                                        \
	tuplesort_getdatum(sort, true, true, value, is_null, NULL)
#else
#define nn_schema_aclcheck(schema, role, mode) pg_namespace_aclcheck(schema, role, mode)
#define nn_owns_relation(relation, role) pg_class_ownercheck(relation, role)
#define nn_tuplesort_copy_datum(sort, value, is_null) tuplesort_getdatum(sort, true, value, is_null, NULL)
#endif

/* Changed in 16. The two _arg macros are the relation arguments of adjust_appendrel_attrs_multilevel. */
#if PG_VERSION_NUM >= 160000
#define nn_relation_get_locator(relation) ((relation)->rd_locator)
#define nn_get_top_parent_arg(rel) ((rel)->top_parent)
#define nn_get_child_arg(rel) (rel)
#define nn_generate_join_equalities(...) generate_join_implied_equalities(__VA_ARGS__, NULL)
#define nn_get_guc_variables(count) get_guc_variables(count)
#else
#define nn_relation_get_locator(relation) ((relation)->rd_node)
#define nn_get_top_parent_arg(rel) ((rel)->top_parent_relids)
#define nn_get_child_arg(rel) ((rel)->relids)
#define nn_get_guc_variables(count) (*(count) = GetNumConfigOptions(), get_guc_variables())
#define nn_generate_join_equalities generate_join_implied_equalities
#define guc_malloc(level, bytes) malloc(bytes)
#endif

/* The MAINTAIN privilege, and the safe search_path of maintenance commands, exist from 17 on. */
#if PG_VERSION_NUM >= 170000
#define nn_has_maintain_privilege(table, role) (pg_class_aclcheck(table, role, ACL_MAINTAIN) == ACLCHECK_OK)
#define nn_restrict_search_path() RestrictSearchPath()
#else
#define nn_has_maintain_privilege(table, role) false
#define nn_restrict_search_path() ((void) 0)
#endif

/* 18 added the counts of disabled nodes and index searches, and an argument of vacuum_delay_point. */
#if PG_VERSION_NUM >= 180000
#define nn_vacuum_delay_point() vacuum_delay_point(false)
#define nn_path_set_disabled_nodes(path, count) ((path)->disabled_nodes = (count))
#define nn_count_index_search(scan)                                                                          \
	((scan)->instrument != NULL ? (void) (scan)->instrument->nsearches++ : (void) 0)
#else
#define nn_path_set_disabled_nodes(path, count) ((void) 0)
#define nn_count_index_search(scan) ((void) 0)
#define nn_vacuum_delay_point() vacuum_delay_point()
#endif

/* Takes a session lock without waiting, and stores its LOCALLOCK in `held`. Returns a LockAcquireResult. */
#if PG_VERSION_NUM >= 180000
#define nn_try_session_lock(tag, mode, held) LockAcquireExtended(tag, mode, true, true, true, held, false)
#else
#define nn_try_session_lock(tag, mode, held) LockAcquireExtended(tag, mode, true, true, true, held)
#endif

/* pg_stat_io exists from 16 on. */
#if PG_VERSION_NUM >= 180000
#define nn_count_io_hit() pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT, 1, 0)
#elif PG_VERSION_NUM >= 160000
#define nn_count_io_hit() pgstat_count_io_op(IOOBJECT_RELATION, IOCONTEXT_NORMAL, IOOP_HIT)
#else
#define nn_count_io_hit() ((void) 0)
#endif

/* Changed in 19. nn_table_try_delete does not wait for a concurrent update, and returns a TM_Result. */
#if PG_VERSION_NUM >= 190000
#define nn_buffer_get_state(descriptor) pg_atomic_read_u64(&(descriptor)->state)
#define nn_heap_page_prune(relation, buffer, vm_buffer)                                                      \
	heap_page_prune_opt(relation, buffer, vm_buffer, false)
#define nn_table_index_fetch_begin(table) table_index_fetch_begin(table, SO_NONE)
#define nn_table_try_delete(table, tid, command, snapshot, failure)                                          \
	table_tuple_delete(table, tid, command, 0, snapshot, InvalidSnapshot, false, failure)
#else
#define nn_buffer_get_state(descriptor) pg_atomic_read_u32(&(descriptor)->state)
#define nn_heap_page_prune(relation, buffer, vm_buffer) heap_page_prune_opt(relation, buffer)
#define nn_table_index_fetch_begin(table) table_index_fetch_begin(table)
#define nn_table_try_delete(table, tid, command, snapshot, failure)                                          \
	table_tuple_delete(table, tid, command, snapshot, InvalidSnapshot, false, failure, false)
#define TupleDescFinalize(descriptor) ((void) 0)
#endif

/* From 19 on, LWLock tranche names are shared. Before, each process registers them. */
#if PG_VERSION_NUM >= 190000
#define nn_lwlock_new_tranche_id(name) LWLockNewTrancheId(name)
#define nn_lwlock_register_tranche(tranche_id, name) ((void) 0)
#else
#define nn_lwlock_new_tranche_id(name) LWLockNewTrancheId()
#define nn_lwlock_register_tranche(tranche_id, name) LWLockRegisterTranche(tranche_id, name)
#endif

/* From 19 on, pushJsonbValue stores its result in a JsonbInState. */
#if PG_VERSION_NUM >= 190000
#define NnJsonbState JsonbInState
#define nn_jsonb_push(state, token, value) pushJsonbValue(state, token, value)
#else
typedef struct NnJsonbState
{
	struct JsonbParseState *parse_state;
	struct JsonbValue *result;
} NnJsonbState;
#define nn_jsonb_push(state, token, value)                                                                   \
	((state)->result = pushJsonbValue(&(state)->parse_state, token, value))
#endif

/* The hook that can edit a relation's index list. */
#if PG_VERSION_NUM >= 190000
#define nn_relation_hook build_simple_rel_hook
#define NnRelationHook build_simple_rel_hook_type
#define NN_RELATION_HOOK_PARAMETERS PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry
#define NN_RELATION_HOOK_ARGUMENTS root, rel, entry
#else
#define nn_relation_hook get_relation_info_hook
#define NnRelationHook get_relation_info_hook_type
#define NN_RELATION_HOOK_PARAMETERS PlannerInfo *root, Oid table, bool inherited, RelOptInfo *rel
#define NN_RELATION_HOOK_ARGUMENTS root, table, inherited, rel
#endif

/* From 19 on, each relation has its own mask of the enable_* GUCs, which plan advice can change. */
#if PG_VERSION_NUM >= 190000
#define nn_is_index_scan_enabled(index)                                                                      \
	(!(index)->disabled && (~(index)->rel->pgs_mask & (PGS_INDEXSCAN | PGS_CONSIDER_NONPARTIAL)) == 0)
#define nn_initial_cost_nestloop(root, costs, type, ...)                                                     \
	initial_cost_nestloop(root, costs, type, PGS_NESTLOOP_PLAIN | PGS_CONSIDER_NONPARTIAL, __VA_ARGS__)
#else
#define nn_is_index_scan_enabled(index) enable_indexscan
#define nn_initial_cost_nestloop initial_cost_nestloop
#endif

/* The JSON parser's callbacks return a status from 16 on. */
#if PG_VERSION_NUM >= 160000
#define NnJsonActionResult JsonParseErrorType
#define nn_json_continue() return JSON_SUCCESS
#else
#define NnJsonActionResult void
#define nn_json_continue() ((void) 0)
#endif

/* Allocates a JsonLexContext. The arguments are the text, its length, its encoding and need_escapes. */
#if PG_VERSION_NUM >= 170000
#define nn_json_make_lexer(...) makeJsonLexContextCstringLen(NULL, __VA_ARGS__)
#else
#define nn_json_make_lexer(...) makeJsonLexContextCstringLen(__VA_ARGS__)
#endif

#endif
