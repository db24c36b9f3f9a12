/* Input validation and result columns, shared by nnembed_quality and nnembed_evaluate. */
#ifndef NN_FUNCTIONS_QUALITY_MEASURES_H
#define NN_FUNCTIONS_QUALITY_MEASURES_H

#include "core/model/model.h"
#include "core/quality/quality.h"

/* The columns of the SQL type nnembed_measures, and how many of them, at its end, are arrays. */
#define NN_MEASURE_COLUMN_COUNT 16
#define NN_MEASURE_ARRAY_COUNT 4

/*
 * Raises an error unless every element is finite and in the range of float4. Returns false for a vector that
 * has no distance under `metric`, which is a zero vector under cosine.
 */
bool nn_measures_check_vector(NnVector vector, NnModelMetric metric);

/*
 * Computes the metrics, and writes NN_MEASURE_COLUMN_COUNT datums, allocated in the current memory context,
 * to `columns`. Raises an error on cancellation, or if nnembed.max_memory is exceeded.
 */
void nn_measures_compute_columns(const NnQualityRequest *request, NullableDatum *columns);

#endif
