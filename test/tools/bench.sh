#!/usr/bin/env bash
# make bench: starts one server with nnembed and pgvector, and runs a script of test/bench against it.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh

# Holds the kept cluster for this run alone.
lock_kept_directory() {
	mkdir -p "$KEEP"
	KEEP=$(realpath "$KEEP")
	run_as_server_user test -x "$KEEP" || exit_with_error "user $server_user, who runs the server, cannot reach KEEP=$KEEP"
	exec 9>"$KEEP/lock"
	flock -n 9 || { log_info "Waiting for another run to finish with $KEEP" && flock 9; }
}

[[ -n ${DATA:-} ]] || exit_with_error "name a directory of .fvecs files: make bench DATA=directory (see docs/benchmarking.md)"
read -ra directories <<<"$DATA"
quarter_of_memory=$(awk '/^MemTotal/ { print int($2 / 4096) "MB" }' /proc/meminfo)
shared_buffers=$quarter_of_memory
auto_retrain=off
case ${STUDY:-} in
"") script=(test/bench/search.py ${SYSTEMS:+--systems "$SYSTEMS"} ${MEASURES:+--measures "$MEASURES"}) ;;
cache)
	[[ -f $DATA/base.fvecs ]] || exit_with_error "STUDY=cache sizes the server for one set, and $DATA has no base.fvecs"
	script=(test/bench/search.py ${SYSTEMS:+--systems "$SYSTEMS"} --measures "${MEASURES:-search}")
	shared_buffers=$(($(stat -Lc %s "$DATA/base.fvecs") / 10240))kB
	;;
models) script=(test/bench/named_models.py ${DIMS:+--dims "$DIMS"} ${STEPS:+--steps "$STEPS"}) ;;
recall) script=(test/bench/recall.py) ;;
upkeep)
	script=(test/bench/upkeep.py)
	auto_retrain=on
	;;
growth) script=(test/bench/growth.py ${ROWS:+--rows "$ROWS"}) ;;
columns | partitions) script=(test/bench/layouts.py --study "$STUDY") ;;
join) script=(test/bench/join.py) ;;
*) exit_with_error "STUDY must be columns, partitions, join, cache, models, recall, upkeep or growth, not $STUDY" ;;
esac
search=(/usr/bin/python3 -B "${script[@]}" --data "${directories[@]}"
	${METRIC:+--metric "$METRIC"} ${PASSES:+--passes "$PASSES"} ${BUDGET:+--budget "$BUDGET"})

install_packages "${COMPILER_PACKAGES[@]}" python3-numpy
"${search[@]}" --check
[[ -n ${PG_CONFIG:-} ]] || install_conda_postgres
check_pg_config

create_temp_directory
[[ -z ${KEEP:-} ]] || lock_kept_directory
mirror_installation
# Even a run of pgvector alone needs the library, to drop the indexes that a kept cluster holds.
build_extension
install_extension
libdir=$("$PG_CONFIG" --libdir)
# shellcheck disable=SC2086
gcc -O2 -Wall ${COPT:-} -o "$temp_directory/client" test/bench/harness/client.c \
	-I"$("$PG_CONFIG" --includedir)" -L"$libdir" -Wl,-rpath,"$libdir" -lpq

# pgvector builds fastest when its graph fits in memory. System V memory is not bound by a container's small
# /dev/shm. Each query has one core, and the planner's other settings stay at their defaults.
start_cluster "${KEEP:-$temp_directory}/cluster" "shared_buffers=$shared_buffers" \
	max_parallel_workers_per_gather=0 "nnembed.auto_retrain=$auto_retrain" \
	"maintenance_work_mem=$quarter_of_memory" dynamic_shared_memory_type=sysv max_wal_size=4GB autovacuum=off \
	"max_worker_processes=$(($(nproc) + 8))" "max_parallel_workers=$(($(nproc) + 8))" 9>&-

"${search[@]}" --client "$temp_directory/client" || {
	grep -E -A 2 'PANIC|terminated by signal' "$server_log" >&2 || true
	exit 1
}
