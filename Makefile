# Each of these is a script that installs what it needs, so they must start without PostgreSQL.
# docs/development.md lists their options.
TOOLS = test soak fixtures unit lint coverage sanitize valgrind fuzz versions upgrade dist demo bench bench-reducers bench-maps bench-clients

ifneq ($(filter-out $(TOOLS),$(or $(MAKECMDGOALS),all)),)

EXTENSION = nnembed nnembed_vector

MODULE_big = nnembed
SOURCES := $(sort $(shell find src -name '*.c'))
OBJS = $(SOURCES:.c=.o)
# The scripts of released versions are frozen. PostgreSQL installs the oldest version and then applies each update script.
DATA = $(sort $(wildcard sql/install/*.sql))

REGRESS = $(sort $(basename $(notdir $(wildcard expected/*.out))))
REGRESS_OPTS = --inputdir=test --load-extension=nnembed
ISOLATION = $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test/isolation --load-extension=nnembed

include src/flags.mk
PG_CFLAGS = $(NN_CFLAGS) -Wno-declaration-after-statement -MMD -MP
PG_CPPFLAGS = -Isrc
SHLIB_LINK = $(NN_LIBS)
EXTRA_CLEAN = build $(SOURCES:.c=.d)

# JIT inlining gains nothing from kernels that are chosen at run time, and would need clang to build.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs))
ifeq ($(PGXS),)
$(error PostgreSQL's development files were not found: install postgresql-server-dev-NN, or set PG_CONFIG)
endif
include $(PGXS)

# conda-forge keeps the compiler that PGXS names beside the server, which need not be on PATH.
CC := $(or $(wildcard $(bindir)/$(CC)),$(CC))

-include $(SOURCES:.c=.d)
$(OBJS): src/flags.mk
# CPPFLAGS comes last on the command line, and conda-forge's holds an -O2 that would undo these.
src/core/%.o: override CPPFLAGS += $(NN_CORE_CFLAGS)

endif

.PHONY: $(TOOLS)
$(TOOLS):
	@bash test/tools/$@.sh
