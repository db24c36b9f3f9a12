#!/usr/bin/env bash
# make lint: formatters, static analysis and the rules for includes.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/clients.sh

read -ra paths <<<"${FILES:-src test examples .ci}"
python_tools=$NNEMBED_CACHE/python-lint/bin
export RUFF_CACHE_DIR=build/ruff MYPY_CACHE_DIR=build/mypy

# run_on_files REGEX COMMAND...: runs the command on the files whose paths match, if there are any.
run_on_files() {
	find "${paths[@]}" -type f -regextype posix-extended -regex "$1" -print0 | sort -z | xargs -0 -r "${@:2}"
}

# run_clang_tidy REGEX FLAG...
run_clang_tidy() {
	local flags

	read -ra flags < <(make -s -f src/flags.mk --eval "show: ; @echo \$(NN_CFLAGS)")
	run_on_files "$1" -P "$(nproc)" -I '{}' clang-tidy --quiet '{}' -- "${flags[@]}" -Wall -D_GNU_SOURCE -Isrc "${@:2}" 2>&1 |
		sed '/^[0-9]* warnings\{0,1\} generated/d'
}

# Without the server's directories on the include path, a server header or our own glue fails to resolve or shows up.
check_core_includes() {
	local headers

	headers=$(find src/core -name '*.[ch]' -exec gcc -MM -Isrc '{}' +) || return
	! grep -oP '\S+\.h\b' <<<"$headers" | grep -v '^src/core/' &&
		! grep -rnE '#\s*include\s*<postgres' src/core
}

# Each example is a program of its own. Django has no type annotations, so its classes are of type Any.
check_types() {
	local flags=(--strict --ignore-missing-imports --no-error-summary) example failed=0

	find "${paths[@]}" -name '*.py' ! -path 'examples/*' ! -path 'test/clients/*' -print0 |
		xargs -0 -r "$python_tools/mypy" "${flags[@]}" || failed=1
	MYPYPATH=examples/psycopg:test/bench run_on_files 'test/clients/.*\.py' "$client_python" -m mypy "${flags[@]}" || failed=1
	for example in examples/*; do
		run_on_files "$example/.*\.py" "$client_python" -m mypy "${flags[@]}" --allow-subclassing-any || failed=1
	done
	return $failed
}

# Google's rules only warn.
check_java() {
	local findings

	findings=$(run_on_files '.*\.java' checkstyle -c /google_checks.xml) && ! grep '^\[WARN' <<<"$findings"
}

select_postgres
install_packages clang-format clang-tidy libc6-dev-arm64-cross libpq-dev shellcheck libperl-critic-perl checkstyle
install_python_clients
install_conda_env js-lint biome=2
install_conda_env python-lint ruff=0.16 mypy numpy

run_step clang-format run_on_files '.*\.[ch]' clang-format --dry-run --Werror
run_step "src/core includes nothing from the server" check_core_includes
run_step "Includes follow the layers" "$python_tools/python" test/tools/check_includes.py
run_step shellcheck run_on_files '.*\.sh|\.ci/run' shellcheck
run_step perlcritic run_on_files '.*\.p[lm]' perlcritic --quiet
run_step "ruff check" run_on_files '.*\.py' "$python_tools/ruff" check --quiet --output-format concise
run_step "ruff format" run_on_files '.*\.py' "$python_tools/ruff" format --quiet --diff
run_step mypy check_types
run_step checkstyle check_java
run_step biome run_on_files '.*\.js' "$NNEMBED_CACHE/js-lint/bin/biome" check --error-on-warnings --indent-style=space --line-width=110
run_step clang-tidy run_clang_tidy '.*\.c' -isystem "$("$PG_CONFIG" --includedir-server)" -isystem "$("$PG_CONFIG" --includedir)"
run_step "clang-tidy for aarch64" run_clang_tidy 'src/core/simd/.*\.c' --target=aarch64-linux-gnu \
	-isystem /usr/aarch64-linux-gnu/include
finish_steps
