#!/usr/bin/env bash
# make fuzz: runs libFuzzer's targets inside a single-user server. test/fuzz/README.md explains them.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh

read -ra targets <<<"${TARGETS:-model text options codebook}"
fuzz_build=build/fuzz

# The library is the extension and the targets together, so that SQL reaches the instrumented code too.
install_fuzzer() {
	make -s -j "$(nproc)" -f test/fuzz/Makefile BUILD="$fuzz_build" PG_CONFIG="$PG_CONFIG" RUNTIMES="$runtimes"
	cp "$fuzz_build/nnembed.so" "$temp_directory/install$("$PG_CONFIG" --pkglibdir)"
	cp test/fuzz/options.dict "$temp_directory"
}

make_seeds() {
	local target

	for target in model text options codebook; do
		run_as_server_user mkdir -p "$corpus/$target"
	done
	start_cluster "$temp_directory/run/cluster" fsync=off nnembed.auto_retrain=off
	psql -Xq -v ON_ERROR_STOP=1 -v corpus="$corpus" -f test/fuzz/seeds.sql >/dev/null
	run_quietly run_server_program pg_ctl stop --pgdata "$cluster"
}

run_fuzzer() {
	local log=$fuzz_build/$1.log runs=100000 flags

	[[ $1 != codebook ]] || runs=5000 # each is a whole search
	flags="-runs=${RUNS:-$runs} -seed=${SEED:-1} -max_len=2048 -len_control=10 -timeout=60 -artifact_prefix=$reports/$1-"
	[[ $1 != options ]] || flags+=" -dict=$temp_directory/options.dict"
	run_server_program postgres --single -D "$cluster" -c nnembed.auto_retrain=off -c enable_seqscan=off -c jit=off postgres \
		<<<"SELECT fuzz('$1', '$flags ${INPUT:-$corpus/$1}')" &>"$log" || true
	grep -E '^#[0-9]+\s+DONE\s+cov:|^Executed ' "$log" && return
	tail -n 20 "$log"
	find "$reports" -name "$1-*" -exec mv -v '{}' "$fuzz_build" ';'
	return 1
}

select_postgres
install_packages clang libclang-rt-dev g++
runtimes=$(clang -print-resource-dir)/lib/linux
create_temp_directory
corpus=$temp_directory/run/corpus
install_server
install_fuzzer
NNEMBED_CHECKER=asan
source test/tools/lib/checker.sh
enable_memory_checker "$runtimes/libclang_rt.asan-$(uname -m).so"
make_seeds
if [[ -n ${INPUT:-} ]]; then
	install -m 644 "$INPUT" "$temp_directory/input"
	INPUT=$temp_directory/input
fi
for target in "${targets[@]}"; do
	run_step "Fuzzing $target" run_fuzzer "$target"
done
run_step "No sanitizer reports" check_no_reports
finish_steps
