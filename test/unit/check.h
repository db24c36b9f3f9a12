/* A small harness for unit tests of the core. All test files link into one program. */
#ifndef NN_CHECK_H
#define NN_CHECK_H

#include <math.h>

#include "core/base/env.h"

/* Adds a test to the program. TEST calls it before main. */
void check_register(const char *name, void (*function)(void));

/* Marks the running test as failed and prints a message. The test continues. Not thread-safe. */
void check_fail(const char *file, int line, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* An environment with 2 threads that never cancels. A test fails if it leaks memory from this allocator. */
extern const NnEnv check_env;

/* Defines and registers a test. The function body follows. */
#define TEST(name)                                                                                           \
	static void test_##name(void);                                                                           \
	__attribute__((constructor)) static void register_##name(void)                                           \
	{                                                                                                        \
		check_register(#name, test_##name);                                                                  \
	}                                                                                                        \
	static void test_##name(void)

/* Prints only the condition's text. Prefer the macros below, which also print the values. */
#define CHECK(condition) ((condition) ? (void) 0 : check_fail(__FILE__, __LINE__, "%s", #condition))

/* Checks that |actual - expected| <= tolerance. NaN fails. */
#define CHECK_NEAR(actual, expected, tolerance)                                                              \
	check_near(__FILE__, __LINE__, #actual, actual, expected, tolerance)

/* Compares two integers, enums or booleans. */
#define CHECK_EQUAL(actual, expected) check_equal(__FILE__, __LINE__, #actual, actual, expected)

/* Compares two numbers as doubles, as in CHECK_COMPARE(recall, >=, 0.9). Evaluates each once. */
#define CHECK_COMPARE(actual, comparison, bound)                                                             \
	do                                                                                                       \
	{                                                                                                        \
		const double check_actual = (actual);                                                                \
		const double check_bound = (bound);                                                                  \
                                                                                                             \
		if (!(check_actual comparison check_bound))                                                          \
			check_fail(__FILE__, __LINE__, "%s is %.17g, expected %s %.17g", #actual, check_actual,          \
			           #comparison, check_bound);                                                            \
	} while (0)

/* Compares two buffers, and reports the first byte that differs. */
#define CHECK_BYTES_EQUAL(actual, expected, byte_count)                                                      \
	check_bytes_equal(__FILE__, __LINE__, #actual, actual, expected, byte_count)

static inline void
check_equal(const char *file, int line, const char *expression, long long actual, long long expected)
{
	if (actual != expected)
		check_fail(file, line, "%s is %lld, expected %lld", expression, actual, expected);
}

static inline void
check_bytes_equal(const char *file, int line, const char *expression, const void *actual,
                  const void *expected, size_t byte_count)
{
	const unsigned char *actual_bytes = actual;
	const unsigned char *expected_bytes = expected;
	size_t offset = 0;

	while (offset < byte_count && actual_bytes[offset] == expected_bytes[offset])
		offset++;
	if (offset < byte_count)
		check_fail(file, line, "byte %zu of %s is 0x%02x, expected 0x%02x", offset, expression,
		           actual_bytes[offset], expected_bytes[offset]);
}

static inline void
check_near(const char *file, int line, const char *expression, double actual, double expected,
           double tolerance)
{
	if (!(fabs(actual - expected) <= tolerance))
		check_fail(file, line, "%s is %.12g, expected %.12g within %.3g", expression, actual, expected,
		           tolerance);
}

#endif
