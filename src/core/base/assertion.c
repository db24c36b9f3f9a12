/* Reports a failed assertion. */
#include "core/base/assertion.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef NN_USE_ASSERTS

_Thread_local bool nn_is_in_task;

void
nn_assertion_report_failure(const char *condition, const char *file, int line)
{
	/* In PostgreSQL's format, so that one search of a log finds both kinds. */
	(void) fprintf(stderr, "TRAP: failed NN_ASSERT(\"%s\"), File: \"%s\", Line: %d\n", condition, file, line);
	abort();
}

#endif
