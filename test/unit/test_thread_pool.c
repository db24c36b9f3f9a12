/* The thread pool: task dispatch, signal masks and failure to create threads. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "check.h"
#include "core/base/thread_pool.h"

#define MAX_TASKS 50
#define MAX_WORKERS 4

typedef struct TaskCounters
{
	int run_counts[MAX_TASKS];
	int active_counts[MAX_WORKERS];
	int conflict_count;
} TaskCounters;

static void
record_task(void *context, int task, int worker)
{
	TaskCounters *counters = context;

	if (worker >= MAX_WORKERS ||
	    __atomic_fetch_add(&counters->active_counts[worker], 1, __ATOMIC_SEQ_CST) != 0)
	{
		__atomic_fetch_add(&counters->conflict_count, 1, __ATOMIC_SEQ_CST);
		return;
	}
	for (volatile int spin = 0; spin < 2000;)
		spin++;
	counters->run_counts[task]++;
	__atomic_fetch_sub(&counters->active_counts[worker], 1, __ATOMIC_SEQ_CST);
}

TEST(thread_pool_runs_each_task_once_with_a_unique_worker_number)
{
	NnEnv env = check_env;

	for (int call = 0; call < 3000; call++)
	{
		TaskCounters counters = {0};
		int task_count = call % (MAX_TASKS + 1);

		env.thread_count = 1 + call % MAX_WORKERS;
		nn_parallel_for(&env, task_count, record_task, &counters);
		CHECK_EQUAL(counters.conflict_count, 0);
		for (int task = 0; task < MAX_TASKS; task++)
			CHECK_EQUAL(counters.run_counts[task], task < task_count);
	}
}

typedef struct BarrierState
{
	pthread_barrier_t barrier;
	int blocked_signal_counts[2];
} BarrierState;

static void
wait_at_barrier(void *context, int task, int worker)
{
	BarrierState *state = context;
	sigset_t mask;

	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	state->blocked_signal_counts[worker] = sigismember(&mask, SIGINT) + sigismember(&mask, SIGUSR1);
	pthread_barrier_wait(&state->barrier);
}

TEST(thread_pool_threads_run_concurrently_and_block_signals)
{
	BarrierState state = {0};

	pthread_barrier_init(&state.barrier, NULL, 2);
	nn_parallel_for(&check_env, 2, wait_at_barrier, &state);
	pthread_barrier_destroy(&state.barrier);
	CHECK_EQUAL(state.blocked_signal_counts[0], 0);
	CHECK_EQUAL(state.blocked_signal_counts[1], 2);
}

static bool should_fail_thread_creation;
static int failed_creation_count;

/* Overrides libc's function throughout the test program. */
int
pthread_create(pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *), void *arg)
{
	int (*create)(pthread_t *, const pthread_attr_t *, void *(*) (void *), void *) =
	    dlsym(RTLD_NEXT, "pthread_create");

	failed_creation_count += should_fail_thread_creation;
	return should_fail_thread_creation ? EAGAIN : create(newthread, attr, start_routine, arg);
}

static void
count_task(void *context, int task, int worker)
{
	__atomic_fetch_add((int *) context, 1, __ATOMIC_SEQ_CST);
}

TEST(thread_pool_finishes_when_no_thread_can_be_created)
{
	NnEnv env = check_env;
	int run_count = 0;

	env.thread_count = 40; /* more than earlier tests have left in the pool */
	should_fail_thread_creation = true;
	nn_parallel_for(&env, 100, count_task, &run_count);
	should_fail_thread_creation = false;
	CHECK_COMPARE(failed_creation_count, >, 0);
	CHECK_EQUAL(run_count, 100);
}
