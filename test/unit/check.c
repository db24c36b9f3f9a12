/* Runs the registered tests whose names start with one of the arguments, or all of them. */
#include "check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/simd/kernels.h"

#define MAX_TESTS 512
#define MAX_PRINTED_FAILURES 5

static struct
{
	const char *name;
	void (*function)(void);
} tests[MAX_TESTS];
static int test_count;
static int failure_count;
static long live_allocation_count;

/* With this alignment an arena's array ends where the allocation does, so memory checkers see any overrun. */
static void *
alloc_and_count(void *callback_arg, size_t byte_count)
{
	void *memory;

	if (posix_memalign(&memory, NN_CACHE_LINE_SIZE, byte_count) != 0)
		return NULL;
	live_allocation_count++;
	return memory;
}

static void
free_and_count(void *callback_arg, void *memory)
{
	live_allocation_count--;
	free(memory);
}

static bool
is_never_canceled(void *callback_arg)
{
	return false;
}

const NnEnv check_env = {
    .alloc = alloc_and_count, .free = free_and_count, .is_canceled = is_never_canceled, .thread_count = 2};

void
check_register(const char *name, void (*function)(void))
{
	if (test_count == MAX_TESTS)
		abort();
	tests[test_count].name = name;
	tests[test_count++].function = function;
}

void
check_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	if (++failure_count > MAX_PRINTED_FAILURES)
		return;
	printf("    %s:%d: ", file, line);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
}

static bool
is_test_selected(const char *name, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (strncmp(name, argv[i], strlen(argv[i])) == 0)
			return true;
	return argc == 1;
}

/* Returns the level that the environment variable KERNELS names, or else the highest. */
static NnSimdLevel
get_max_simd_level(void)
{
	const char *name = getenv("KERNELS");

	for (int level = 0; name != NULL && level < NN_SIMD_LEVEL_COUNT; level++)
		if (strcmp(name, nn_simd_get_level_name(level)) == 0)
			return level;
	return NN_SIMD_LEVEL_COUNT - 1;
}

int
main(int argc, char **argv)
{
	int passed_count = 0;
	int failed_count = 0;

	for (int i = 0; i < test_count; i++)
	{
		if (!is_test_selected(tests[i].name, argc, argv))
			continue;
		failure_count = 0;
		live_allocation_count = 0;
		nn_kernels_select_level(get_max_simd_level());
		tests[i].function();
		CHECK_EQUAL(live_allocation_count, 0);
		printf("%s %s\n", failure_count ? "FAILED" : "ok    ", tests[i].name);
		(void) fflush(stdout); /* so that the log shows the progress of a slow or crashed run */
		*(failure_count ? &failed_count : &passed_count) += 1;
	}
	printf("unit: %d passed, %d failed\n", passed_count, failed_count);
	return failed_count > 0 || passed_count == 0;
}
