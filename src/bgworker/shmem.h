/*
 * Named structures in shared memory, available without shared_preload_libraries.
 *
 * After a library upgrade without a restart, backends with the old and the new library run side by side. A
 * structure whose layout or locking changes therefore needs a new name.
 */
#ifndef NN_BGWORKER_SHMEM_H
#define NN_BGWORKER_SHMEM_H

/*
 * Prepares a structure for use by this process. Runs under AddinShmemInitLock. `is_new` is true if `memory`
 * has just been allocated and zeroed. If the callback raises an error, the allocation remains.
 */
typedef void (*NnShmemInitCallback)(void *memory, bool is_new);

/*
 * Finds or allocates the structure `name` of `size` bytes, calls `initialize`, and returns its address, which
 * stays valid through on_shmem_exit callbacks. Raises an error if shared memory is exhausted.
 */
void *nn_shmem_attach(const char *name, size_t size, NnShmemInitCallback initialize);

/* Like nn_shmem_attach, but returns NULL instead of raising an error. The caller must hold no LWLock. */
void *nn_shmem_try_attach(const char *name, size_t size, NnShmemInitCallback initialize);

#endif
