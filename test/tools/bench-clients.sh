#!/usr/bin/env bash
# make bench-clients: starts a server with nnembed, and times what a client sees, on generated data.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh
source test/tools/lib/clients.sh

[[ ${STUDY:=bindings} =~ ^(bindings|functions)$ ]] || exit_with_error "STUDY must be bindings or functions, not $STUDY"
[[ -n ${PG_CONFIG:-} ]] || install_conda_postgres
start_client_cluster shared_buffers=1GB max_wal_size=4GB autovacuum=off max_parallel_workers_per_gather=0 \
	nnembed.auto_retrain=off
PYTHONPATH=test/bench:examples/psycopg "$client_python" "test/clients/bench_$STUDY.py"
