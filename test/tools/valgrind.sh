#!/usr/bin/env bash
# make valgrind: the unit and pg_regress tests under Valgrind's memcheck.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh

# Before 3.23, Valgrind computes the fused multiply-adds of OpenBLAS and libm in software, which is very slow.
install_conda_env valgrind 'valgrind>=3.23'
install_packages libc6-dbg
export NNEMBED_CHECKER=valgrind

[[ -z ${SUITES:-}${TESTS:-} ]] || exec bash test/tools/test.sh

# Valgrind runs a process's threads one at a time, so the two suites go side by side.
select_postgres
printf '%s\n' unit regress | xargs -P "$(nproc)" -I {} env SUITES={} bash test/tools/test.sh ||
	exit_with_error "a suite failed under Valgrind"
log_info "Both suites passed in $SECONDS s"
