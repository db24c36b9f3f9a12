/* Insertion into a short sorted array of any type. For a long stream of float keys, topk.h is faster. */
#ifndef NN_MATH_SORTED_INSERT_H
#define NN_MATH_SORTED_INSERT_H

/* The `is_less` of a scalar type. */
#define NN_IS_LESS(a, b) ((a) < (b))

/*
 * Inserts `item` into the ascending items[0] to items[last_index - 1], after any equal items, and overwrites
 * items[last_index]. is_less(a, b) is a function or macro that takes two items by value. The other arguments
 * are evaluated once.
 *
 * To maintain the k smallest items, pass k - 1 for an item that is less than items[k - 1]. The search starts
 * at the end, so the time is proportional to the number of greater items.
 */
#define NN_SORTED_INSERT(items, last_index, item, is_less)                                                   \
	do                                                                                                       \
	{                                                                                                        \
		__typeof__(*(items)) *const nn_sorted_items = (items);                                               \
		const __typeof__(*(items)) nn_new_item = (item);                                                     \
		int nn_insert_index = (last_index);                                                                  \
                                                                                                             \
		for (; nn_insert_index > 0 && is_less(nn_new_item, nn_sorted_items[nn_insert_index - 1]);            \
		     nn_insert_index--)                                                                              \
			nn_sorted_items[nn_insert_index] = nn_sorted_items[nn_insert_index - 1];                         \
		nn_sorted_items[nn_insert_index] = nn_new_item;                                                      \
	} while (0)

#endif
