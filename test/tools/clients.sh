#!/usr/bin/env bash
# make test SUITES=clients: real drivers and ORMs, and the programs in examples/.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh
source test/tools/lib/clients.sh

install_pgbouncer
start_client_cluster auto_explain.log_min_duration=0
SERVER_LOG=$server_log "$client_python" -m pytest --quiet --tb=short -rfEs -p no:cacheprovider \
	--basetemp "$temp_directory/pytest" -k "${TESTS:-}" test/clients
