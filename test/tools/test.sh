#!/usr/bin/env bash
# make test: the unit tests, and the other suites against a private copy of the installation.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/clients.sh
source test/tools/lib/server.sh

: "${SUITES:=unit,regress,isolation,differential,tap}"
[[ $SUITES =~ ^((unit|regress|isolation|differential|tap|clients|package)(,|$))+$ ]] ||
	exit_with_error "SUITES must list some of unit,regress,isolation,differential,tap,clients,package, not \"$SUITES\""
[[ -z ${TESTS:-} || $SUITES != *,* ]] || exit_with_error "TESTS names tests of one suite: add SUITES=unit, regress, isolation or tap"
read -ra names <<<"${TESTS:-}"

# The tests run from a copy, because the server's user may not be able to read the checkout.
copy_tests() {
	work_directory=$temp_directory/run/work
	mkdir "$work_directory"
	cp -r ./*.md LICENSE docs examples Makefile ./*.control expected sql src test "$work_directory"
	chown_to_server_user "$work_directory"
}

# Saves what explains a failure from the directory that is about to be removed.
save_logs() {
	mkdir -p "$logs"
	cp -r "$@" "$logs" 2>/dev/null || true
	log_info "The output and the server's logs are in $logs"
}

# run_installcheck OUTPUT_DIRECTORY MAKE_VARIABLE...
run_installcheck() {
	local output_directory=$work_directory/$1

	(cd "$work_directory" && run_as_server_user make -s installcheck PG_CONFIG="$private_bin/pg_config" "${@:2}") && return
	head -n 200 "$output_directory/regression.diffs"
	save_logs "$output_directory/results" "$output_directory/regression.diffs" "$server_log"
	return 1
}

# The interpreter is the distribution's, because another on PATH would not find the driver's package.
test_differential() {
	local output_directory=$temp_directory/differential python=/usr/bin/python3 timeout=60

	[[ -x $python ]] || python=python3
	[[ $NNEMBED_CHECKER != valgrind ]] || timeout=3000
	"$python" -B test/differential/main.py --seed "${SEED:-1}" --first-query "${FIRST_QUERY:-1}" \
		--queries "${QUERIES:-2000}" --timeout "$timeout" --output-directory "$output_directory" && return
	save_logs "$output_directory" "$server_log"
	return 1
}

stop_cluster() {
	[[ -z ${cluster:-} ]] || run_quietly run_server_program pg_ctl stop --pgdata "$cluster" --mode fast --timeout 120
}

get_pgxs_test_directory() {
	realpath -m "$(dirname "$("$PG_CONFIG" --pgxs)")/../test"
}

# conda-forge's PostgreSQL comes without the Perl modules for TAP tests, but the distribution's can drive it.
find_tap_modules() {
	tap_modules=$(get_pgxs_test_directory)/perl
	[[ -d $tap_modules/PostgreSQL ]] || tap_modules=$(install_system_postgres >&2 && get_pgxs_test_directory)/perl
}

# The test of pgvector's Python library is skipped where pgvector or micromamba is missing.
find_pgvector_client() {
	[[ -f $("$PG_CONFIG" --sharedir)/extension/vector.control ]] && command -v micromamba >/dev/null || return 0
	install_conda_env python-pgvector python=3.13 pgvector-python psycopg=3 sqlalchemy=2
	export CLIENT_PYTHON=$NNEMBED_CACHE/python-pgvector/bin/python
}

test_tap() {
	local files=("${names[@]/#/test/t/}")

	((${#files[@]} > 0)) || files=(test/t/*.pl)
	# PostgreSQL 15's modules read TESTDIR, and later ones the two variables after it.
	(cd "$work_directory" && run_as_server_user env TESTDIR="$work_directory" TESTDATADIR="$work_directory/tmp_check" TESTLOGDIR="$work_directory/tmp_check/log" \
		TMPDIR="$temp_directory/run" PG_REGRESS="$(get_pgxs_test_directory)/regress/pg_regress" \
		TEMP_CONFIG="$temp_directory/settings.conf" prove --timer --jobs "${JOBS:-2}" -I "$tap_modules" -I test/t/lib "${files[@]}") && return
	save_logs "$work_directory/tmp_check/log"
	return 1
}

# The server that pg_upgrade starts from.
install_old_server() {
	local PATH=$PATH

	install_server
	export NNEMBED_OLD_SERVER=${private_bin%/bin}
}

if [[ $SUITES == *unit* ]]; then
	run_step "Numeric core" bash test/tools/unit.sh
fi
if [[ $SUITES == *clients* ]]; then
	run_step "Drivers and ORMs" bash test/tools/clients.sh
fi
if [[ $SUITES == *package* ]]; then
	run_step "Installing from git and from the package" bash test/tools/package.sh
fi
if [[ $SUITES =~ regress|isolation|differential|tap ]]; then
	source test/tools/lib/checker.sh
	select_postgres
	create_temp_directory
	[[ -z ${OLD_PG_CONFIG:-} ]] || PG_CONFIG=$OLD_PG_CONFIG install_old_server
	install_server
	enable_memory_checker
	logs=$build/logs
	rm -rf "$logs"
	settings=(${KERNELS:+"nnembed.kernels=$KERNELS"})
	[[ $NNEMBED_CHECKER != valgrind ]] || settings+=(jit=off) # LLVM would take most of the time
	settings+=(${FAST_PATHS:+"nnembed.fast_paths=$FAST_PATHS"})
	printf '%s\n' "${settings[@]}" >"$temp_directory/settings.conf"
	copy_tests
fi
if [[ $SUITES =~ regress|isolation ]]; then
	start_cluster "$temp_directory/run/cluster" fsync=off "${settings[@]}"
fi
if [[ $SUITES == *regress* ]]; then
	run_step "pg_regress tests" run_installcheck . ISOLATION= ${TESTS:+REGRESS="$TESTS"}
fi
if [[ $SUITES == *isolation* ]]; then
	run_step "Isolation specs" run_installcheck output_iso REGRESS= ${TESTS:+ISOLATION="$TESTS"}
fi
if [[ $SUITES == *differential* ]]; then
	install_packages python3-psycopg2
	stop_cluster
	# Background maintenance would change plans, so that a query could not be replayed.
	start_cluster "$temp_directory/run/differential" fsync=off autovacuum=off nnembed.auto_retrain=off "${settings[@]}"
	run_step "Differential test" test_differential
fi
if [[ $SUITES == *tap* ]]; then
	install_packages perl libipc-run-perl python3-numpy libxml2-utils
	install_openmp_blas
	find_tap_modules
	find_pgvector_client
	run_step "TAP tests" test_tap
fi
if [[ $SUITES =~ regress|isolation|differential|tap && -n $NNEMBED_CHECKER ]]; then
	run_step "No memory checker reports from the server" check_no_reports
fi
finish_steps
