# Builds the extension and the fuzz targets into one library. test/tools/fuzz.sh runs this from the repository's root.
include src/flags.mk

SOURCES = $(shell find src test/fuzz -name '*.c')
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)
SERVER_HEADERS := $(shell $(PG_CONFIG) --includedir-server)
CFLAGS = $(NN_CFLAGS) -O1 -g -fPIC -fno-strict-aliasing -D_GNU_SOURCE -DNN_USE_ASSERTS -Isrc -isystem $(SERVER_HEADERS) \
	-fsanitize=address,undefined -fno-sanitize-recover=all $(COVERAGE)

# Tracing the kernels' comparisons would be slow and yield no useful coverage.
COVERAGE = -fsanitize=fuzzer-no-link
$(BUILD)/src/core/simd/%.o: COVERAGE =

# Without -Bsymbolic, the empty coverage hooks of the preloaded ASan would replace those of libFuzzer.
$(BUILD)/nnembed.so: $(OBJECTS)
	clang -shared -Wl,-Bsymbolic -o $@ $^ $(RUNTIMES)/libclang_rt.fuzzer_no_main-$(shell uname -m).a -lstdc++ $(NN_LIBS)

$(BUILD)/%.o: %.c src/flags.mk test/fuzz/Makefile $(SERVER_HEADERS)/pg_config.h
	mkdir -p $(@D)
	clang $(CFLAGS) -MD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
