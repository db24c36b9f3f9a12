/* Removes duplicates of the test rows from the base rows, so that no test row is its own neighbor. */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "core/math/distance.h"
#include "functions/quality/duplicates.h"

/* If this fraction of the test rows are in the base table, the test table is taken to be a subset of it. */
#define MIN_DUPLICATE_FRACTION 0.9

typedef struct TestRowEntry
{
	uint64 hash;
	int unmatched_count; /* test rows with this hash that have no duplicate yet */
} TestRowEntry;

/* Hashes the values as float4, because the two tables may differ in type. Tiny vectors stay distinct. */
static uint64
hash_row(NnRowStore *store, int row)
{
	const NnVector vector = nn_row_store_get(store, row);
	float values[NN_MAX_DIMS];

	CHECK_FOR_INTERRUPTS();

	const int exponent = nn_vector_copy_direction(vector, values);

	return hash_bytes_extended((const unsigned char *) values, vector.dims * (int) sizeof(float), exponent);
}

/* Writes the ascending indexes of the duplicate base rows, at most one per test row. Returns their count. */
static int
find_duplicates(NnRowStore *base, NnRowStore *test, int *duplicate_rows)
{
	HASHCTL hash_control = {
	    .keysize = sizeof(uint64), .entrysize = sizeof(TestRowEntry), .hcxt = CurrentMemoryContext};
	HTAB *test_rows =
	    hash_create("nnembed test rows", test->count, &hash_control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	int duplicate_count = 0;

	for (int row = 0; row < test->count; row++)
	{
		bool found;
		TestRowEntry *entry = hash_search(test_rows, &(uint64){hash_row(test, row)}, HASH_ENTER, &found);

		entry->unmatched_count = found ? entry->unmatched_count + 1 : 1;
	}
	for (int row = 0; row < base->count; row++)
	{
		TestRowEntry *entry = hash_search(test_rows, &(uint64){hash_row(base, row)}, HASH_FIND, NULL);

		if (entry != NULL && entry->unmatched_count > 0)
		{
			entry->unmatched_count--;
			Assert(duplicate_count < test->count);
			duplicate_rows[duplicate_count++] = row;
		}
	}
	hash_destroy(test_rows);
	return duplicate_count;
}

int
nn_duplicates_remove_test_rows(NnRowStore *base, NnRowStore *test)
{
	if (test->count == 0)
		return 0;

	int *duplicate_rows = palloc(test->count * sizeof(int));
	const int duplicate_count = find_duplicates(base, test, duplicate_rows);
	NnRowStore remaining_rows = {.context = base->context};

	if (duplicate_count < MIN_DUPLICATE_FRACTION * test->count)
		return 0;
	for (int row = 0, removed_count = 0; row < base->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		if (removed_count < duplicate_count && duplicate_rows[removed_count] == row)
			removed_count++;
		else
			nn_row_store_add(&remaining_rows, nn_row_store_get(base, row));
	}
	nn_row_store_clear(base);
	*base = remaining_rows;
	return duplicate_count;
}
