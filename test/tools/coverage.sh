#!/usr/bin/env bash
# make coverage: runs make test with gcov's instrumentation, and reports the lines of src that it executed.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh

report_directory=build/coverage

# Prints the instrumented build directories.
list_builds() {
	find build -name '*.gcno' | cut -d/ -f1,2 | sort -u
}

install_packages gcovr
rm -rf "$report_directory"
mkdir -p "$report_directory"
list_builds | xargs -r rm -rf

# The server's user may be unable to write in the checkout.
GCOV_PREFIX=$(mktemp -d -t nnembed-coverage.XXXXXX)
trap 'rm -rf "$GCOV_PREFIX"' EXIT
mkdir -p "$GCOV_PREFIX$(pwd -P)/build"
chmod -R 777 "$GCOV_PREFIX"
export GCOV_PREFIX COPT="${COPT:-} --coverage"

run_step "make test" bash test/tools/test.sh
cp -r "$GCOV_PREFIX$(pwd -P)/build/." build

# The extension is compiled from a copy of the sources, and the unit tests from the checkout.
for build in $(list_builds); do
	if [[ -d $build/src ]]; then root=$build; else root=. build=$build/native; fi
	gcovr --root "$root" --filter "$(realpath "$root")/src/" --json "$(mktemp -p "$report_directory" XXXXXX.json)" "$build"
done
gcovr --add-tracefile "$report_directory/*.json" --html-details "$report_directory/index.html" --print-summary
log_info "The report is $report_directory/index.html"
finish_steps
