/*
 * Prevents OpenBLAS from hanging or exiting when it cannot allocate memory.
 *
 * Each running call uses a large buffer, which the library maps on first use and never unmaps. If the mapping
 * fails, as under strict overcommit or an address space limit, version 0.3.21 retries forever and later
 * versions exit. So buffers are mapped in advance, each after a trial mmap, and the number of concurrent
 * calls is limited to the number of buffers.
 */
#ifndef NN_MATH_BLAS_BUFFERS_H
#define NN_MATH_BLAS_BUFFERS_H

#include <stdbool.h>

#include "core/base/status.h"

/* Returns whether the library and one buffer can be mapped. Later versions map a buffer while they load. */
bool nn_blas_can_load(void);

/*
 * Maps the first buffer of `library`, a handle from dlopen. Unless is_reentrant, calls are serialized.
 * Returns NN_OK or NN_NO_MEMORY. No BLAS call may be running.
 */
NnStatus nn_blas_buffers_init(void *library, bool is_reentrant);

/* Reserves a buffer for one BLAS or LAPACK call. Maps another or waits if none is free. Thread-safe. */
void nn_blas_acquire_buffer(void);

/* Ends the reservation of nn_blas_acquire_buffer. Thread-safe. */
void nn_blas_release_buffer(void);

#endif
