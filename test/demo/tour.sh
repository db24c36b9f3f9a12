#!/usr/bin/env bash
# A tour of nnembed on Fashion-MNIST, in the empty database that libpq's variables name.
# Usage: tour.sh DATA_DIRECTORY, which contains the dataset's four .gz files.
set -euo pipefail

data_directory=$1
EXACT_QUERIES=100
INDEXED_QUERIES=1000
KINDS=(t-shirt trousers pullover dress coat sandal shirt sneaker bag 'ankle boot')

if [[ -t 1 ]]; then bold=$'\e[1m' cyan=$'\e[36m' plain=$'\e[0m'; else bold='' cyan='' plain=''; fi

print_heading() {
	printf '\n%s%s%s\n' "$bold" "$*" "$plain"
}

run_sql() {
	psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --pset pager=off --pset footer=off "$@"
}

query_value() {
	run_sql --tuples-only --no-align --command "$1"
}

# show_statement STATEMENT [OPTION...]: prints a statement and runs it.
show_statement() {
	printf '%s=> %s%s\n' "$cyan" "$1" "$plain"
	run_sql "${@:2}" --command "$1"
}

# Like show_statement, but discards the result.
show_without_output() {
	show_statement "$1" --output /dev/null
}

# load_table TABLE PREFIX COUNT: the files contain a header, and then a byte for each label or pixel.
load_table() {
	paste <(gzip -dc "$data_directory/$2-labels-idx1-ubyte.gz" | od -An -v -j8 -tu1 -w1) \
		<(gzip -dc "$data_directory/$2-images-idx3-ubyte.gz" | od -An -v -j16 -tu1 -w784 | tr -s ' ' ,) |
		awk -F '\t' -v kinds="$(printf '%s,' "${KINDS[@]}")" -v count="$3" \
			'BEGIN { split(kinds, kind, ",") } NR <= count { print NR "\t" kind[$1 + 1] "\t{" substr($2, 2) "}" }' |
		run_sql --command "COPY $1 FROM STDIN" --command "VACUUM $1"
}

# Shows a job's progress: redraws one line on a terminal, and otherwise prints a line for every 10%.
watch_job() {
	local state line decile last_decile=-1

	while true; do
		IFS='|' read -r state decile line < <(query_value "
			SELECT state, floor(10 * done), format('   [%-30s] %3s%%  %s', repeat('#', (30 * done)::integer),
				round(100 * done), concat_ws('  ', phase, 'loss ' || round(loss::numeric, 3)))
			FROM nnembed_jobs, coalesce(progress, 0) done WHERE name = '$1'")
		if [[ -t 1 ]]; then
			printf '\r%s\e[K' "$line"
		elif ((decile > last_decile)); then
			printf '%s\n' "$line"
		fi
		last_decile=$decile
		[[ $state == queued || $state == running ]] || break
		sleep 0.5
	done
	[[ ! -t 1 ]] || echo
}

print_heading "1. Load Fashion-MNIST: 60,000 images of clothes, each an ordinary array of 784 floats"
show_statement "CREATE EXTENSION nnembed;"
show_statement "CREATE TABLE items (id integer, kind text, embedding real[]);"
run_sql --command "CREATE TABLE queries (LIKE items)" --file "$(dirname "$0")/helpers.sql"
load_table items train 60000
load_table queries t10k "$INDEXED_QUERIES"
show_statement "SELECT count(*) AS items, pg_size_pretty(pg_table_size('items')) AS size FROM items;"

print_heading "2. Search without an index, to find the exact neighbors of $EXACT_QUERIES unseen images"
run_sql --command "CALL run_searches('exact scan', $EXACT_QUERIES)"
query_value "SELECT format('   An exact scan takes %s ms a query.', round(\"ms per query\")) FROM results"

print_heading "3. Train a model that reduces 784 dimensions to 10, in a background worker"
show_without_output "SELECT nnembed_train('learned', 'items', 'embedding', dims => 10);"
watch_job learned
show_without_output "SELECT nnembed_wait('learned');"

print_heading "4. Reduce every row, with that model and with plain PCA"
show_without_output "SELECT nnembed_save('pca', nnembed_fit(embedding, 10, 'pca')) FROM items;"
show_statement "CREATE TABLE reduced AS
   SELECT id, reduce('learned', embedding) AS learned, reduce('pca', embedding) AS pca
   FROM items;"
show_statement "SELECT id, learned::numeric(5, 0)[] FROM reduced ORDER BY id LIMIT 3;"
echo "   Fraction of the 10 exact neighbors that are still the nearest 10 in 10 dimensions:"
run_sql --command "SELECT * FROM compute_reduced_recall()"

print_heading "5. Build an index. It learns a reducer of its own, and has nothing to tune"
start_seconds=$SECONDS
show_statement "CREATE INDEX ON items USING nnembed (embedding);"
echo "   Built in $((SECONDS - start_seconds)) s; $(query_value "SELECT pg_size_pretty(pg_indexes_size('items'))")."

print_heading "6. Search"
show_statement "SELECT id, kind FROM items
   ORDER BY embedding <-> (SELECT embedding FROM queries WHERE id = 1) LIMIT 5;"
query_value "SELECT render_neighbors(1)"

print_heading "7. Recall and speed against the exact scan"
run_sql --command "CALL run_searches('warm-up', $INDEXED_QUERIES)" \
	--command "DELETE FROM search_results WHERE method = 'warm-up'" \
	--command "CALL run_searches('nnembed, nothing set', $INDEXED_QUERIES)" \
	--command "SET nnembed.recall = 0.95" --command "CALL run_searches('nnembed.recall = 0.95', $INDEXED_QUERIES)" \
	--command "TABLE results"
echo "   Times are medians, taken inside the server. Recall is over the $EXACT_QUERIES queries of step 2."
echo "   The tour took $SECONDS s. Its cluster is removed now."
