/*
 * Maps OpenBLAS's buffers in advance, and makes threads wait when none is free. This is the only user of the
 * library's private functions blas_memory_alloc and blas_memory_free.
 */
#include "core/math/blas_buffers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include "core/base/thread_pool.h"

/* An upper bound on one buffer, which is at most 128 MB plus a page. */
#define BUFFER_BYTES ((size_t) 130 << 20)

/* The address space of the library and the Fortran runtime, with a margin. */
#define LIBRARY_BYTES ((size_t) 96 << 20)

static struct
{
	pthread_mutex_t lock;
	pthread_cond_t state_changed;
	void *(*memory_alloc)(int position);
	void (*memory_free)(void *buffer);
	int max_count;
	int mapped_count;
	int in_use_count;
	bool is_growing; /* a thread is waiting for running calls to end, to map another buffer */
} buffers = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static bool
can_map(size_t byte_count)
{
	void *mapping = mmap(NULL, byte_count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return mapping != MAP_FAILED && munmap(mapping, byte_count) == 0;
}

bool
nn_blas_can_load(void)
{
	return can_map(LIBRARY_BYTES + BUFFER_BYTES);
}

/*
 * Returns false if out of memory. No BLAS call may be running. The library maps a buffer only when all of its
 * buffers are allocated.
 */
static bool
map_next_buffer(void)
{
	void *allocated[NN_MAX_THREADS];

	NN_ASSERT(buffers.in_use_count == 0 && buffers.mapped_count < buffers.max_count);
	if (!can_map(BUFFER_BYTES))
		return false;

	const int count = ++buffers.mapped_count;

	/* If the library does not export these functions, only the trial mmap protects it. */
	if (buffers.memory_alloc == NULL || buffers.memory_free == NULL)
		return true;
	for (int i = 0; i < count; i++)
		allocated[i] = buffers.memory_alloc(0);
	for (int i = 0; i < count; i++)
		buffers.memory_free(allocated[i]);
	return true;
}

NnStatus
nn_blas_buffers_init(void *library, bool is_reentrant)
{
	buffers.memory_alloc = dlsym(library, "blas_memory_alloc");
	buffers.memory_free = dlsym(library, "blas_memory_free");
	buffers.max_count = is_reentrant ? NN_MAX_THREADS : 1;
	return map_next_buffer() ? NN_OK : NN_NO_MEMORY;
}

/* Waits for running calls to end and maps another buffer, or else lowers max_count. Requires buffers.lock. */
static void
grow_buffer_pool(void)
{
	buffers.is_growing = true;
	while (buffers.in_use_count > 0)
		pthread_cond_wait(&buffers.state_changed, &buffers.lock);
	if (!map_next_buffer())
		buffers.max_count = buffers.mapped_count;
	buffers.is_growing = false;
	pthread_cond_broadcast(&buffers.state_changed);
}

void
nn_blas_acquire_buffer(void)
{
	pthread_mutex_lock(&buffers.lock);
	while (buffers.is_growing || buffers.in_use_count == buffers.mapped_count)
		if (!buffers.is_growing && buffers.mapped_count < buffers.max_count)
			grow_buffer_pool();
		else
			pthread_cond_wait(&buffers.state_changed, &buffers.lock);
	NN_ASSERT(buffers.in_use_count < buffers.mapped_count);
	buffers.in_use_count++;
	pthread_mutex_unlock(&buffers.lock);
}

void
nn_blas_release_buffer(void)
{
	pthread_mutex_lock(&buffers.lock);
	NN_ASSERT(buffers.in_use_count > 0);
	buffers.in_use_count--;
	pthread_mutex_unlock(&buffers.lock);
	pthread_cond_broadcast(&buffers.state_changed);
}
