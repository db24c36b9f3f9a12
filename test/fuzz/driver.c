/* The SQL function fuzz(target, flags), which runs libFuzzer in its backend. */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "pg/options.h"
#include "targets.h"

#define MAX_FLAGS 32

int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const uint8 *bytes, size_t size));

static const char *const target_names[] = {"model", "text", "options", "codebook"};
static void (*const targets[])(const uint8 *bytes, size_t size) = {fuzz_model, fuzz_text, fuzz_options,
                                                                   fuzz_codebook};

static int target_index;
static MemoryContext input_context;

void
fuzz_fail(const char *message)
{
	(void) fprintf(stderr, "fuzz: failed: %s\n", message);
	abort();
}

/* Runs one input in a subtransaction. An error with SQLSTATE XX000 means that validation missed the input. */
static int
run_input(const uint8 *bytes, size_t size)
{
	ResourceOwner old_owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(input_context);
	PG_TRY();
	{
		targets[target_index](bytes, size);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(input_context);
		if (geterrcode() == ERRCODE_INTERNAL_ERROR)
			fuzz_fail(CopyErrorData()->message);
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = old_owner;
	MemoryContextReset(input_context);
	return 0;
}

PG_FUNCTION_INFO_V1(fuzz);
Datum
fuzz(PG_FUNCTION_ARGS)
{
	char *flags[MAX_FLAGS + 1] = {"fuzz"};
	char **argv = flags;
	char *remaining_flags = text_to_cstring(PG_GETARG_TEXT_PP(1));
	int argc = 1;

	while (remaining_flags != NULL && argc < MAX_FLAGS)
		flags[argc++] = strsep(&remaining_flags, " ");
	target_index = nn_options_parse_enum("target", text_to_cstring(PG_GETARG_TEXT_PP(0)),
	                                     (NnEnumNames) NN_ENUM_NAMES(target_names));
	input_context = AllocSetContextCreate(TopMemoryContext, "fuzz input", ALLOCSET_DEFAULT_SIZES);

	/* libFuzzer installs handlers only for signals that have none, and needs SIGALRM to detect a timeout. */
	(void) signal(SIGALRM, SIG_DFL);
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, run_input));
}
