# shellcheck shell=bash
# Runs programs under the memory checker that $NNEMBED_CHECKER names: asan (with UBSan), valgrind, or none.

checker=()
case ${NNEMBED_CHECKER:=} in
	asan)
		export COPT="${COPT:-} -g -fsanitize=address,undefined -fno-sanitize-recover=all"
		;;
	valgrind)
		export COPT="${COPT:-} -g"
		checker=("$NNEMBED_CACHE/valgrind/bin/valgrind" --quiet --error-exitcode=1 --fair-sched=yes)
		;;
	'') ;;
	*) exit_with_error "NNEMBED_CHECKER must be asan or valgrind, not \"$NNEMBED_CHECKER\"" ;;
esac

# wrap_server COMMAND...: makes the private server start through this command when it is given -D, which
# initdb does not do.
# shellcheck disable=SC2154
wrap_server() {
	mv "$private_bin/postgres" "$private_bin/postgres.real"
	cat >"$private_bin/postgres" <<-END
		#!/usr/bin/env bash
		[[ " \$*" != *" -D "* ]] || exec ${*@Q} "$private_bin/postgres.real" "\$@"
		exec "$private_bin/postgres.real" "\$@"
	END

	# A restart would run the program that the last server recorded, which is postgres.real.
	mv "$private_bin/pg_ctl" "$private_bin/pg_ctl.real"
	cat >"$private_bin/pg_ctl" <<-END
		#!/usr/bin/env bash
		[[ " \$* " != *" restart "* ]] || set -- -p "$private_bin/postgres" "\$@"
		exec "$private_bin/pg_ctl.real" "\$@"
	END
	chmod 755 "$private_bin/postgres" "$private_bin/pg_ctl"
}

# A preloaded ASan starts at the first malloc. If that is inside gettext, as with GnuTLS, the server hangs.
# shellcheck disable=SC2154
build_asan_starter() {
	gcc -shared -fPIC -Wl,-z,initfirst -o "$temp_directory/start_asan.so" -x c - <<-END
		void __asan_init(void);
		__attribute__((constructor)) static void start(void) { __asan_init(); }
	END
}

# enable_memory_checker [ASAN_LIBRARY]: puts the private server under the checker, which writes its findings in $reports.
# shellcheck disable=SC2120,SC2154
enable_memory_checker() {
	reports=$temp_directory/run/reports
	run_as_server_user mkdir "$reports"
	case $NNEMBED_CHECKER in
		asan)
			build_asan_starter
			# The server frees memory by contexts and at exit, so a search for leaks would find only that.
			wrap_server env "LD_PRELOAD=${1:-$(gcc -print-file-name=libasan.so)}:$temp_directory/start_asan.so" \
				"ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:log_path=$reports/asan" \
				"UBSAN_OPTIONS=print_stacktrace=1:log_path=$reports/ubsan"
			;;
		valgrind)
			cp test/tools/lib/valgrind.supp "$temp_directory"
			wrap_server "${checker[@]}" --error-exitcode=0 "--suppressions=$temp_directory/valgrind.supp" \
				"--log-file=$reports/valgrind.%p"
			;;
	esac
}

# A worker's fault can leave every test passing, so this is a check of its own.
check_no_reports() {
	! find "$reports" -type f -exec cat '{}' + | grep . -m 200
}
