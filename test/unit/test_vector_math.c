/* The vectorizable approximations of exp and log, compared with libm. */
#include "check.h"
#include "core/simd/vector_math.h"

TEST(vector_math_log_and_exp_are_accurate)
{
	for (int i = -27000; i <= 27000; i++)
	{
		double x = (float) i / 1000;
		double y = (float) exp(2.5 * x);

		CHECK_NEAR(nn_exp((float) x) / exp(x), 1, 1e-5);
		CHECK_NEAR(nn_log((float) y), log(y), 1e-6 + 2e-7 * fabs(log(y)));
	}
	CHECK_COMPARE(nn_exp(-INFINITY), >, 0);
	CHECK_COMPARE(nn_exp(-INFINITY), <, 1e-11);
	CHECK(isfinite(nn_exp(INFINITY)));
}
