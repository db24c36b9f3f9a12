/* The declarations for EXPLAIN output, which PostgreSQL 18 split over three headers. */
#ifndef NN_PG_EXPLAIN_COMPAT_H
#define NN_PG_EXPLAIN_COMPAT_H

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#endif
