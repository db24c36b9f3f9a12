/*
 * Assertions for the core, which cannot use PostgreSQL's. NN_USE_ASSERTS enables them: the unit tests and the
 * fuzzers define it, and src/flags.mk does for a server that has USE_ASSERT_CHECKING.
 *
 * Assert only what neither user input nor a corrupted page can violate. Those need a status code.
 */
#ifndef NN_BASE_ASSERTION_H
#define NN_BASE_ASSERTION_H

#include <stdbool.h>

#ifdef NN_USE_ASSERTS

/* Whether this thread is running a task of nn_parallel_for. */
extern _Thread_local bool nn_is_in_task;

#define NN_SET_IN_TASK(value) (nn_is_in_task = (value))
#define NN_ASSERT_NOT_IN_TASK() NN_ASSERT(!nn_is_in_task)

/* Prints the failure to standard error and aborts. Any thread may call it. */
void nn_assertion_report_failure(const char *condition, const char *file, int line)
    __attribute__((noreturn, cold));

/* Aborts the process if `condition` is false. */
#define NN_ASSERT(condition)                                                                                 \
	((condition) ? (void) 0 : nn_assertion_report_failure(#condition, __FILE__, __LINE__))

#else

#define NN_SET_IN_TASK(value) ((void) 0)
#define NN_ASSERT_NOT_IN_TASK() ((void) 0)

/* Generates no code, but keeps the condition compiling and its variables used. */
#define NN_ASSERT(condition) ((void) (0 && (condition)))

#endif

#endif
