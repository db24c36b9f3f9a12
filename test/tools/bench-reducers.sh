#!/usr/bin/env bash
# make bench-reducers: starts a server with nnembed, and runs one of the scripts in test/bench against it.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh
source test/tools/lib/bench.sh

[[ -n ${DATA:-} || ${STUDY:-} == thesis ]] ||
	exit_with_error "name a directory of .fvecs files: make bench-reducers DATA=directory (see docs/benchmarking.md)"

case ${STUDY:-} in
'') script=reducers.py ;;
speed) script=reduce_speed.py ;;
thesis) script=thesis.py ;;
*) exit_with_error "unknown STUDY \"$STUDY\" (see docs/benchmarking.md)" ;;
esac

install_packages "${COMPILER_PACKAGES[@]}"
if [[ -z ${PYTHON:-} ]]; then
	install_conda_env python-umap numpy umap-learn
	PYTHON=$NNEMBED_CACHE/python-umap/bin/python
fi
reducers=("$PYTHON" -B "test/bench/$script" ${DATA:+--data "$DATA"}
	${DIMS:+--dims "$DIMS"} ${METHODS:+--methods "$METHODS"} ${ROWS:+--rows "$ROWS"})
run_bench 1GB "${reducers[@]}"
