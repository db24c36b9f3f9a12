/* Checks that the core's assertions are enabled in the unit tests. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "core/math/quantile.h"

TEST(assertion_failure_aborts)
{
	const pid_t child = fork();
	int status = 0;

	if (child == 0)
	{
		double values[] = {1, 2};

		setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
		close(STDERR_FILENO);
		nn_compute_quantile(values, 1, 1); /* the fraction must be below 1 */
		_exit(0);
	}
	CHECK_EQUAL(waitpid(child, &status, 0), child);
	CHECK_EQUAL(WIFSIGNALED(status) ? WTERMSIG(status) : 0, SIGABRT);
}
