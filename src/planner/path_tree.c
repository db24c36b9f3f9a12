/* Inspects trees of paths. */
#include "postgres.h"

#include "executor/nearest_scan.h"
#include "planner/path_tree.h"

bool
nn_path_is_custom_scan(const Path *path, uint32 flags)
{
	const CustomPath *custom = (const CustomPath *) path;

	return IsA(path, CustomPath) && strcmp(custom->methods->CustomName, NN_CUSTOM_SCAN_NAME) == 0 &&
	       (list_nth_oid(list_nth(custom->custom_private, NN_PATH_PLAN_PRIVATE), NN_PRIVATE_FLAGS) & flags) ==
	           flags;
}

List *
nn_path_get_children(Path *path)
{
	switch (nodeTag(path))
	{
		case T_AppendPath:
			return ((AppendPath *) path)->subpaths;
		case T_MergeAppendPath:
			return ((MergeAppendPath *) path)->subpaths;
		case T_NestPath:
		case T_HashPath:
		case T_MergePath:
			return list_make2(((JoinPath *) path)->outerjoinpath, ((JoinPath *) path)->innerjoinpath);
		case T_SortPath:
		case T_IncrementalSortPath:
			return list_make1(((SortPath *) path)->subpath);
		case T_AggPath:
			return list_make1(((AggPath *) path)->subpath);
		case T_LimitPath:
			return list_make1(((LimitPath *) path)->subpath);
		case T_MaterialPath:
			return list_make1(((MaterialPath *) path)->subpath);
		case T_MemoizePath:
			return list_make1(((MemoizePath *) path)->subpath);
		case T_ProjectionPath:
			return list_make1(((ProjectionPath *) path)->subpath);
		case T_SubqueryScanPath:
			return list_make1(((SubqueryScanPath *) path)->subpath);
		default:
			return NIL;
	}
}
