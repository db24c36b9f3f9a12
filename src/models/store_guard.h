/* Restricts the schema nnembed_store to model tables, although roles have the CREATE privilege on it. */
#ifndef NN_MODELS_STORE_GUARD_H
#define NN_MODELS_STORE_GUARD_H

/* Installs the object access hook and the transaction callbacks. Call once, from _PG_init. */
void nn_store_guard_init(void);

#endif
