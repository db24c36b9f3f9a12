#!/usr/bin/env bash
# make fixtures: writes the index and the model of the current formats to test/fixtures.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh

run_sql() {
	psql -XAtq -v ON_ERROR_STOP=1 "$@"
}

# read_uint32 FILE OFFSET
read_uint32() {
	od -An -tu4 -j "$2" -N 4 "$1" | tr -d ' '
}

select_postgres
build_extension
create_temp_directory
mirror_installation
install_extension
start_cluster "$temp_directory/run/cluster" fsync=off nnembed.auto_retrain=off

run_sql -c 'CREATE EXTENSION nnembed' -v build='CREATE INDEX stored ON fixture USING nnembed (v nnembed_cosine_ops)' \
	-f test/fixtures/table.sql -c CHECKPOINT
pages=$cluster/$(run_sql -c "SELECT pg_relation_filepath('stored')")
version=$(read_uint32 "$pages" 68)
gzip -9 --no-name <"$pages" >"test/fixtures/index-$version.gz"

run_sql >"$temp_directory/model" <<'END'
SELECT nnembed_fit(v, 2, 'neural', '{"steps": 20}') AS model FROM fixture \gset
SELECT translate(:'model', E'\n', '');
SELECT string_agg(reduce(:'model'::reducer, v)::text, ' ' ORDER BY id) FROM fixture WHERE id BETWEEN 2 AND 4;
END
head -n 1 "$temp_directory/model" | base64 -d >"$temp_directory/bytes"
cp "$temp_directory/model" "test/fixtures/model-$(read_uint32 "$temp_directory/bytes" 4).txt"
ls -l test/fixtures
