# shellcheck shell=bash
# Runs a benchmark's script against a server of its own. Needs packages.sh and server.sh.

# run_bench SHARED_BUFFERS COMMAND...: the command first runs with --check, so that a mistake shows before the build.
# shellcheck disable=SC2154
run_bench() {
	local command=("${@:2}")

	"${command[@]}" --check
	[[ -n ${PG_CONFIG:-} ]] || install_conda_postgres

	create_temp_directory
	build_extension
	mirror_installation
	install_extension
	start_cluster "$temp_directory/cluster" "shared_buffers=$1" max_wal_size=4GB autovacuum=off

	"${command[@]}" || {
		log_info "The end of the server's log"
		tail -n 20 "$server_log" >&2
		exit 1
	}
}
