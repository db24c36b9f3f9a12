/* The core's status codes. The PostgreSQL layer converts each into an SQL error. */
#ifndef NN_BASE_STATUS_H
#define NN_BASE_STATUS_H

typedef enum NnStatus
{
	NN_OK = 0,
	NN_NO_MEMORY,
	NN_CANCELED,
	NN_NO_BLAS, /* OpenBLAS could not be loaded */
	NN_TOO_FEW_ROWS,
	NN_DIVERGED,        /* a computation did not converge, or its result is not finite */
	NN_CORRUPT,         /* stored bytes are invalid */
	NN_UNKNOWN_VERSION, /* stored bytes use a format or feature that this release lacks */
	NN_TOO_LARGE,
} NnStatus;

/* Returns the status of `call` from the enclosing function, unless it is NN_OK. */
#define NN_TRY(call)                                                                                         \
	do                                                                                                       \
	{                                                                                                        \
		NnStatus nn_try_status = (call);                                                                     \
		if (nn_try_status != NN_OK)                                                                          \
			return nn_try_status;                                                                            \
	} while (0)

#endif
