#!/usr/bin/env bash
# make bench-maps: starts a server with nnembed, and runs test/bench/maps.py against it.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh
source test/tools/lib/bench.sh

[[ -n ${DATA:-} ]] || exit_with_error "name a directory of .fvecs files: make bench-maps DATA=directory (see docs/benchmarking.md)"
read -ra directories <<<"$DATA"

install_packages "${COMPILER_PACKAGES[@]}"
if [[ -z ${PYTHON:-} ]]; then
	# fmsne is only on PyPI, as source that needs an old Cython and NumPy.
	install_packages liblbfgs-dev
	install_conda_env python-maps python=3.11 numpy=1.26 umap-learn opentsne scikit-learn matplotlib-base \
		cython=0.29 pip setuptools
	PYTHON=$NNEMBED_CACHE/python-maps/bin/python
	run_quietly "$PYTHON" -m pip install --no-deps --no-build-isolation fmsne==0.6.6
fi
maps=("$PYTHON" -B test/bench/maps.py --data "${directories[@]}"
	${METHODS:+--methods "$METHODS"} ${PEERS:+--peers "$PEERS"} ${ROWS:+--rows "$ROWS"})

# A backend's peak memory counts the shared buffers that it has touched, so they are few.
run_bench 32MB "${maps[@]}"
