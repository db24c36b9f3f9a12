#!/usr/bin/env bash
# make versions: the tests on each of conda-forge's PostgreSQL $VERSIONS, and then on the portable kernels.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh

export COPT=-Werror
for version in ${VERSIONS:-15 16 17 18}; do
	install_conda_postgres "$version"
	run_step "PostgreSQL $version" env PG_CONFIG="$PG_CONFIG" SUITES="${SUITES:-regress,isolation,differential,tap}" bash test/tools/test.sh
done
run_step "The portable kernels" env PG_CONFIG="$PG_CONFIG" KERNELS=portable bash test/tools/test.sh
finish_steps
