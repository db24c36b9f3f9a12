/*
 * A pool of threads that sleep between jobs and exit when idle, so a process that has finished computing is
 * single-threaded again. The calling thread never waits for a pool thread to start: if the cores are busy, or
 * no thread can be created, it runs the tasks itself.
 */
#include "core/base/thread_pool.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

/* A pool thread exits after this long without a job. */
#define IDLE_TIMEOUT_SECONDS 1

/* The stack size of a pool thread. */
#define STACK_BYTES ((size_t) 4 << 20)

typedef struct Job
{
	NnTaskFunction function;
	void *context;
	int task_count;
	int next_task;           /* the first unclaimed task; atomic */
	int free_worker_count;   /* threads that may still join; each takes this as its worker number */
	int active_worker_count; /* pool threads that have joined and not left */
} Job;

static struct
{
	pthread_mutex_t lock;
	pthread_cond_t job_posted;
	pthread_cond_t job_finished;
	Job *job; /* NULL when there is nothing to join */
	int thread_count;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};

static void
run_tasks(Job *job, int worker)
{
	NN_SET_IN_TASK(true);
	for (int task; (task = __atomic_fetch_add(&job->next_task, 1, __ATOMIC_RELAXED)) < job->task_count;)
		job->function(job->context, task, worker);
	NN_SET_IN_TASK(false);
}

/* Returns a job that has a free worker number, or NULL after the idle timeout. Requires pool.lock. */
static Job *
wait_for_job(void)
{
	struct timespec deadline;
	bool has_timed_out = false;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += IDLE_TIMEOUT_SECONDS;
	while (pool.job == NULL || pool.job->free_worker_count == 0)
	{
		if (has_timed_out)
			return NULL;
		has_timed_out = pthread_cond_timedwait(&pool.job_posted, &pool.lock, &deadline) == ETIMEDOUT;
	}
	return pool.job;
}

static void *
run_pool_thread(void *unused)
{
	pthread_mutex_lock(&pool.lock);
	for (Job *job; (job = wait_for_job()) != NULL;)
	{
		int worker = job->free_worker_count--;

		NN_ASSERT(worker >= 1 && worker < NN_MAX_THREADS);
		job->active_worker_count++;
		pthread_mutex_unlock(&pool.lock);
		run_tasks(job, worker);
		pthread_mutex_lock(&pool.lock);
		job->free_worker_count = 0; /* every task has been claimed */
		if (--job->active_worker_count == 0)
			pthread_cond_signal(&pool.job_finished);
	}
	pool.thread_count--;
	pthread_mutex_unlock(&pool.lock);
	return NULL;
}

/*
 * Grows the pool to required_count threads, as far as possible. Requires pool.lock. The threads inherit a
 * full signal mask, so the process's signal handlers never run on them.
 */
static void
start_pool_threads(int required_count)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all_signals;
	sigset_t saved_mask;

	if (pool.thread_count >= required_count || pthread_attr_init(&attributes) != 0)
		return;
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &saved_mask);
	while (pool.thread_count < required_count &&
	       pthread_create(&thread, &attributes, run_pool_thread, NULL) == 0)
		pool.thread_count++;
	pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
	pthread_attr_destroy(&attributes);
}

void
nn_parallel_for(const NnEnv *env, int task_count, NnTaskFunction function, void *context)
{
	int worker_count = NN_MIN(NN_MIN(env->thread_count, NN_MAX_THREADS), task_count);
	Job job = {.function = function,
	           .context = context,
	           .task_count = task_count,
	           .free_worker_count = worker_count - 1};

	NN_ASSERT_NOT_IN_TASK();
	NN_ASSERT(env->thread_count >= 1 && task_count >= 0);
	if (worker_count <= 1)
	{
		run_tasks(&job, 0);
		return;
	}
	pthread_mutex_lock(&pool.lock);
	NN_ASSERT(pool.job == NULL);
	start_pool_threads(job.free_worker_count);
	pool.job = &job;
	pthread_mutex_unlock(&pool.lock);
	pthread_cond_broadcast(&pool.job_posted);

	run_tasks(&job, 0);

	pthread_mutex_lock(&pool.lock);
	pool.job = NULL;
	while (job.active_worker_count > 0)
		pthread_cond_wait(&pool.job_finished, &pool.lock);
	pthread_mutex_unlock(&pool.lock);
}

/* The tasks between two cancellation checks. */
typedef struct TaskBatch
{
	NnTaskFunction function;
	void *context;
	int first_task;
} TaskBatch;

static void
run_batch_task(void *context, int task, int worker)
{
	const TaskBatch *batch = context;

	batch->function(batch->context, batch->first_task + task, worker);
}

NnStatus
nn_parallel_for_cancelable(const NnEnv *env, int task_count, int tasks_per_cancel_check,
                           NnTaskFunction function, void *context)
{
	const int batch_size = env->thread_count * NN_MAX(NN_MIN(tasks_per_cancel_check, task_count), 1);

	for (TaskBatch batch = {function, context, 0}; batch.first_task < task_count;
	     batch.first_task += batch_size)
	{
		nn_parallel_for(env, NN_MIN(batch_size, task_count - batch.first_task), run_batch_task, &batch);
		NN_TRY(nn_env_check_cancel(env));
	}
	return NN_OK;
}
