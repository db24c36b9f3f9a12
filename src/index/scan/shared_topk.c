/* The k smallest distances over the partitions of one query. */
#include "postgres.h"

#include "index/scan/shared_topk.h"

struct NnSharedTopK
{
	double *distances; /* ascending */
	int count;
	int partition_count;
	int partition_ordinal;
};

NnSharedTopK *
nn_shared_topk_create(void)
{
	NnSharedTopK *topk = palloc0(sizeof(NnSharedTopK));

	topk->distances = palloc(0);
	return topk;
}

void
nn_shared_topk_begin_partition(NnSharedTopK *topk, int partition_ordinal)
{
	if (partition_ordinal <= topk->partition_ordinal)
		topk->count = topk->partition_count = 0;
	topk->partition_ordinal = partition_ordinal;
}

void
nn_shared_topk_add_hits(NnSharedTopK *topk, const NnHit *hits, int count, int k)
{
	double *distances = topk->distances =
	    repalloc(topk->distances, (size_t) (topk->count + count) * sizeof(double));
	int old_count = topk->count;

	Assert(count >= 0 && count <= k);
	for (int i = 1; i < count; i++)
		Assert(hits[i - 1].distance <= hits[i].distance);
	topk->count = Min(old_count + count, k);
	topk->partition_count++;
	for (int position = old_count + count - 1; count > 0; position--)
		distances[position] = old_count > 0 && distances[old_count - 1] > hits[count - 1].distance
		                          ? distances[--old_count]
		                          : hits[--count].distance;
}

double
nn_shared_topk_get_bound(const NnSharedTopK *topk, const NnSearchRequest *request)
{
	if (topk->count < request->limit)
		return INFINITY;
	return nn_radius_add_tolerance(topk->distances[topk->count - 1]);
}

int
nn_shared_topk_estimate_hit_count(const NnSharedTopK *topk)
{
	return topk->count / (topk->partition_count + 1);
}

bool
nn_shared_topk_can_prune(const NnSharedTopK *topk, const NnHit *hits, int count, double distance)
{
	Assert(topk->count > 0);
	while (count > 0 && !(distance > nn_radius_add_tolerance(hits[count - 1].distance)))
		count--;
	return count >= topk->count ||
	       distance > nn_radius_add_tolerance(topk->distances[topk->count - 1 - count]);
}
