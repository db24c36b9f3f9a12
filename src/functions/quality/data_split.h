/* Splits the input of nnembed_evaluate into test rows and base rows, and warns of data leakage. */
#ifndef NN_FUNCTIONS_QUALITY_DATA_SPLIT_H
#define NN_FUNCTIONS_QUALITY_DATA_SPLIT_H

#include "core/base/rng.h"
#include "core/model/model.h"
#include "functions/quality/row_store.h"

typedef struct NnDataSplitRequest
{
	const NnModel *model; /* the model to evaluate; its holdout digests are sorted in place */
	Oid base_table;
	Oid test_table; /* may equal base_table */
	const char *column;
	int max_test_rows;
	const NnEnv *env; /* from nn_pg_env_create; holds the sample while it is drawn */
	NnRng *rng;
} NnDataSplitRequest;

/*
 * Fills the empty stores `test`, with a uniform sample of the test table, and `base`, with the other rows of
 * the base table. Skips NULLs, and zero vectors under cosine.
 *
 * If both are one table, at most half of its rows become test rows, and if it has enough of the model's
 * holdout rows, only those do. Emits a NOTICE if the test rows may have trained the model.
 *
 * Reads as nn_column_read_vectors does, with its locks and errors. Also raises an error for a vector that the
 * model cannot take, or if either store gets fewer than NN_QUALITY_MIN_ROWS rows.
 */
void nn_data_split_read_rows(const NnDataSplitRequest *request, NnRowStore *base, NnRowStore *test);

#endif
