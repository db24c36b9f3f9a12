/* Initializes an index's scratch state, and reuses its workspace from search to search. */
#include "postgres.h"

#include "utils/memutils.h"

#include "index/storage/scratch.h"
#include "pg/pg_env.h"

/* The largest capacities, in entries, of an idle workspace. One wide search must not hold memory forever. */
#define MAX_IDLE_ENTRY_CAPACITY (1 << 19)
#define MAX_IDLE_TOPK_CAPACITY (1 << 14)

void
nn_scratch_init(NnIndexScratch *scratch, Relation index, MemoryContext context)
{
	const NnBufferHints empty_hints = nn_buffer_hints_create(context);

	*scratch = (NnIndexScratch){
	    .context = context, .buffer_hints = empty_hints, .table_hints = {empty_hints, empty_hints}};
	nn_buffer_hints_allocate(&scratch->buffer_hints, index);
}

NnWorkspace *
nn_scratch_acquire_workspace(NnIndexScratch *scratch, const NnCodebook *codebook)
{
	Assert(codebook->coarse_quantizer.list_count > 0);

	NnWorkspace *workspace = scratch->idle_workspace;

	if (workspace != NULL)
	{
		Assert(workspace->ivf_scan.codebook == codebook);

		scratch->idle_workspace = NULL;
		MemoryContextSetParent(workspace->context, CurrentMemoryContext);
		return workspace;
	}

	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed IVF scan", ALLOCSET_SMALL_SIZES);

	workspace = MemoryContextAlloc(context, sizeof(NnWorkspace));
	workspace->context = context;
	workspace->arena = (NnArena){.env = nn_pg_env_create_unlimited(context)};
	nn_pg_check_status(nn_ivf_scan_init(&workspace->arena, codebook, &workspace->ivf_scan), "search");
	return workspace;
}

void
nn_scratch_release_workspace(NnIndexScratch *scratch, NnWorkspace *workspace)
{
	Assert(workspace != scratch->idle_workspace);

	if (scratch->idle_workspace != NULL || workspace->ivf_scan.entry_capacity > MAX_IDLE_ENTRY_CAPACITY ||
	    workspace->ivf_scan.topk_capacity > MAX_IDLE_TOPK_CAPACITY)
		MemoryContextDelete(workspace->context);
	else
	{
		MemoryContextSetParent(workspace->context, scratch->context);
		scratch->idle_workspace = workspace;
	}
}
