#!/usr/bin/env bash
# make soak: the long forms of the tests of corruption, crashes, concurrency and cancels, and of the differential test.
# docs/reliability.md and docs/differential-test.md list the options.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh

: "${SOAK:=damage,crashes,wal,concurrency,cancel,differential}"
[[ $SOAK =~ ^((damage|crashes|wal|concurrency|cancel|differential)(,|$))+$ ]] ||
	exit_with_error "SOAK must list some of damage,crashes,wal,concurrency,cancel,differential, not \"$SOAK\""
export SUITES=tap SEED=${SEED:-$RANDOM} DAMAGES=${DAMAGES:-2000} KILLS=${KILLS:-200} DURATION=${DURATION:-1800}
log_info "SEED=$SEED"

# run_soak PART TEST [NAME=VALUE...]
run_soak() {
	[[ ,$SOAK, != *,$1,* ]] || run_step "$1" env TESTS="$2" "${@:3}" bash test/tools/test.sh
}

run_differential_soak() {
	run_step "differential on $("$PG_CONFIG" --version)" env SUITES=differential QUERIES="${QUERIES:-100000}" \
		PG_CONFIG="$PG_CONFIG" bash test/tools/test.sh
}

run_soak damage 500_corruption.pl
run_soak crashes 501_crash_recovery.pl WAL_CHECK=
run_soak wal 501_crash_recovery.pl WAL_CHECK=generic
run_soak concurrency 511_concurrency_stress.pl
run_soak cancel 603_cancel.pl NNEMBED_LARGE=1 PG_TEST_TIMEOUT_DEFAULT=1800
if [[ ,$SOAK, == *,differential,* ]]; then
	if [[ -z ${PG_CONFIG:-} ]]; then
		install_system_postgres
		run_differential_soak
		install_conda_postgres
	fi
	run_differential_soak
fi
finish_steps
