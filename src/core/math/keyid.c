/* Quicksort and quickselect for packed pairs of a key and an id. */
#include "core/math/keyid.h"

#include "core/simd/kernels.h"

void
nn_keyid_fill_sequence(NnKeyId *items, int count)
{
	for (int i = 0; i < count; i++)
		items[i] = nn_keyid_pack(0, i);
}

static void
swap_items(NnKeyId *a, NnKeyId *b)
{
	NnKeyId old_a = *a;

	*a = *b;
	*b = old_a;
}

/*
 * Branch-free Lomuto partition. Returns the pivot's index. The pivot is the median of three items at a hashed
 * offset, so that sorted and other regular inputs do not take quadratic time.
 */
static int
partition_items(NnKeyId *items, int count)
{
	const int stride = count / 3;
	NnKeyId *a = &items[(items[0] * 0x9E3779B97F4A7C15U >> 32) * stride >> 32];
	NnKeyId *b = a + stride;
	NnKeyId *c = b + stride;
	int less_count = 0;

	swap_items((*a < *b) == (*b < *c) ? b : (*a < *b) == (*a < *c) ? c : a, &items[count - 1]);

	const NnKeyId pivot = items[count - 1];

	for (int i = 0; i < count - 1; i++)
	{
		NnKeyId item = items[i];

		items[i] = items[less_count];
		items[less_count] = item;
		less_count += item < pivot;
	}
	swap_items(&items[less_count], &items[count - 1]);
	return less_count;
}

void
nn_keyid_sort(NnKeyId *items, int count)
{
	while (count > NN_SMALL_SORT_MAX)
	{
		int pivot_index = partition_items(items, count);

		nn_keyid_sort(items, pivot_index);
		items += pivot_index + 1;
		count -= pivot_index + 1;
	}
	nn_kernels.sort_small(items, count);
	NN_ASSERT(nn_keyid_is_strictly_ascending(items, count));
}

void
nn_keyid_select_nth(NnKeyId *items, int count, int rank)
{
	NN_ASSERT(rank >= 0 && rank < count);

	while (count > NN_SMALL_SORT_MAX)
	{
		int pivot_index = partition_items(items, count);

		if (pivot_index == rank)
			return;
		if (pivot_index > rank)
			count = pivot_index;
		else
		{
			items += pivot_index + 1;
			count -= pivot_index + 1;
			rank -= pivot_index + 1;
		}
	}
	nn_kernels.sort_small(items, count);
}

/* Hoare, "Algorithm 65: Find" (1961). */
void
nn_keyid_select_nth_randomized(NnRng *rng, NnKeyId *items, int count, int rank)
{
	NN_ASSERT(rank >= 0 && rank < count);

	for (int low = 0, high = count - 1; low < high;)
	{
		const float pivot = nn_keyid_get_key(items[low + nn_rng_next_below(rng, high - low + 1)]);
		int i = low;
		int j = high;

		while (i <= j)
		{
			while (nn_keyid_get_key(items[i]) < pivot)
				i++;
			while (nn_keyid_get_key(items[j]) > pivot)
				j--;
			if (i <= j)
				swap_items(&items[i++], &items[j--]);
		}
		low = rank > j ? i : low;
		high = rank < i ? j : high;
	}
}
