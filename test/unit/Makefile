# Builds the unit tests, which need no server. test/tools/unit.sh runs this from the repository's root.
include src/flags.mk

BUILD ?= build/unit
SOURCES ?= $(shell find src/core test/unit -name '*.c')
OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(SOURCES)))
CFLAGS = $(NN_CFLAGS) $(NN_CORE_CFLAGS) -g -Wall -Wmissing-prototypes -Wvla -D_GNU_SOURCE -DNN_USE_ASSERTS -Isrc $(COPT)

# Always linked, since no time stamp shows that a source has been removed.
.PHONY: $(BUILD)/run
$(BUILD)/run: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NN_LIBS)

$(BUILD)/%.o: %.c src/flags.mk test/unit/Makefile
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
