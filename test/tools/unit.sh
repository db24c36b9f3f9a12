#!/usr/bin/env bash
# make unit: tests the numeric core on this CPU, and its NEON kernels under qemu.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/checker.sh

read -ra prefixes <<<"${TESTS:-}"
build=build/unit-$(cksum <<<"${COPT:-}" | cut -d' ' -f1)

compile() {
	make -s -j "$(nproc)" -f test/unit/Makefile "$@"
}

test_native() {
	compile BUILD="$build/native" && "${checker[@]}" "$build/native/run" "${prefixes[@]}"
}

test_neon() {
	compile BUILD="$build/aarch64" CC=aarch64-linux-gnu-gcc LDFLAGS=-static \
		SOURCES='src/core/base/assertion.c src/core/base/env.c src/core/simd/*.c test/unit/check.c test/unit/test_kernels.c' &&
		qemu-aarch64 "$build/aarch64/run" kernel
}

install_packages "${COMPILER_PACKAGES[@]}"
run_step "Unit tests" test_native
if [[ $(uname -m) != aarch64 && -z $NNEMBED_CHECKER${KERNELS:-} && (-z ${TESTS:-} || $TESTS == *kernel*) ]]; then
	install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	run_step "Kernel tests on aarch64, under qemu" test_neon
fi
finish_steps
