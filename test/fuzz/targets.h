/* The fuzz targets, which README.md describes. Each runs one input, and may raise any user-facing error. */
#ifndef NN_FUZZ_TARGETS_H
#define NN_FUZZ_TARGETS_H

void fuzz_model(const uint8 *bytes, size_t size);
void fuzz_text(const uint8 *bytes, size_t size);
void fuzz_options(const uint8 *bytes, size_t size);
void fuzz_codebook(const uint8 *bytes, size_t size);

/* Prints the message and aborts, which libFuzzer records as a crash. */
void fuzz_fail(const char *message) __attribute__((noreturn));

#define REQUIRE(condition) ((condition) ? (void) 0 : fuzz_fail(#condition))

#endif
