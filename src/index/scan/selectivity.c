/* Estimates the selectivity of a radius from a sample of SQ codes. */
#include "postgres.h"

#include "index/scan/selectivity.h"
#include "index/storage/cache.h"
#include "index/storage/sq_page.h"
#include "pg/vector_arg.h"

/* The rows of one page may be correlated, so few are sampled from each. */
#define SAMPLE_PAGE_COUNT 32
#define SAMPLE_ROWS_PER_PAGE 4

double
nn_selectivity_estimate_radius(Relation index, Datum query, double radius)
{
	const NnIndexCache *cache = nn_cache_get(index);

	if (!nn_vector_is_indexable(query, cache->meta.metric))
		return 0;

	const NnVector vector = nn_vector_from_datum(query);
	const NnPreprocessor preprocessor = nn_cache_get_preprocessor(cache, vector.dims);
	const NnSqFormat format = nn_sq_make_format(preprocessor.dims, preprocessor.sq_bits);
	const NnSqQuery sq_query =
	    nn_sq_make_query(&preprocessor, vector, palloc0(nn_sq_query_buffer_size(format)));
	NnSqIterator iterator = nn_sq_iterator_begin(index, &cache->meta);
	int sampled_count = 0;
	int within_count = 0;

	nn_sq_iterator_set_sample_size(&iterator, SAMPLE_PAGE_COUNT);
	while (sq_query.status == NN_PREPROCESS_OK && nn_sq_iterator_next(&iterator))
	{
		if (!nn_sq_page_has_format(iterator.page, format))
			continue;
		for (uint32 slot = 0; slot < Min(SAMPLE_ROWS_PER_PAGE, iterator.layout.slots_per_page); slot++)
			if (nn_sq_slot_is_used(iterator.layout, iterator.page, slot))
			{
				const float key =
				    nn_sq_estimate_key(&sq_query, nn_sq_slot_get_code(iterator.layout, iterator.page, slot));

				sampled_count++;
				within_count += nn_sq_key_to_distance(&sq_query, key) <= radius;
			}
	}
	return (double) within_count / Max(1, sampled_count);
}
