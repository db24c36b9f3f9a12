# shellcheck shell=bash
# Builds the extension and runs it in a temporary server, leaving the user's installation, clusters and
# build as they are. Everything but the build is in $temp_directory, which is removed on exit.

# Variables such as PGSERVICE and PGHOSTADDR would lead to the user's own server.
for variable in "${!PG@}"; do
	[[ $variable == PG_* ]] || unset "$variable"
done

# PostgreSQL refuses to run as root.
if ((EUID == 0)); then server_user=nobody; else server_user=$(id -un); fi

run_as_server_user() {
	if ((EUID == 0)); then
		setpriv --reuid "$server_user" --regid "$(id -g "$server_user")" --clear-groups env HOME="$temp_directory/run" "$@"
	else
		"$@"
	fi
}

chown_to_server_user() {
	((EUID != 0)) || chown -R "$server_user:" "$@"
}

# Runs a program of the private installation in a directory that the server's user can enter.
run_server_program() {
	(cd "$temp_directory/run" && run_as_server_user "$private_bin/$1" "${@:2}")
}

remove_temp_directory() {
	trap '' INT TERM HUP
	if [[ -n ${cluster:-} ]]; then
		run_server_program pg_ctl stop --pgdata "$cluster" --mode fast --timeout 120 &>/dev/null ||
			run_server_program pg_ctl stop --pgdata "$cluster" --mode immediate &>/dev/null || true
	fi
	rm -rf "$temp_directory"
}

create_temp_directory() {
	temp_directory=$(mktemp -d -t nnembed.XXXXXX)
	trap remove_temp_directory EXIT
	trap 'exit 130' INT TERM HUP
	chmod 755 "$temp_directory"
	mkdir -m 700 "$temp_directory/run"
	chown_to_server_user "$temp_directory/run"
	run_as_server_user test -w "$temp_directory/run" || exit_with_error "user $server_user cannot reach $temp_directory: set TMPDIR to another directory"
}

check_pg_config() {
	local version

	version=$("$PG_CONFIG" --version) || exit_with_error "PG_CONFIG=$PG_CONFIG is not a working pg_config"
	[[ $version =~ ^PostgreSQL\ 1[5-9] ]] || exit_with_error "nnembed needs PostgreSQL 15 to 19, and $PG_CONFIG is $version"
	PG_CONFIG=$(realpath -s "$(command -v "$PG_CONFIG")")
	[[ -x $("$PG_CONFIG" --bindir)/postgres ]] || exit_with_error "the installation of $PG_CONFIG has no server"
}

# Compiles a copy of the sources in $build. The copy keeps their times, so only what changed is compiled again.
build_extension() {
	check_pg_config
	log_info "Building for $("$PG_CONFIG" --version)"
	build=build/postgres-$({ "$PG_CONFIG" && echo "${COPT:-}"; } | cksum | cut -d' ' -f1)
	mkdir -p "$build"
	find "$build" -type f ! -name '*.[od]' -delete
	tar -c --exclude='*.[od]' Makefile ./*.control sql src | tar -x --no-same-owner -C "$build"
	make -s -C "$build" -j "$(nproc)" PG_CONFIG="$PG_CONFIG" >&2
}

# relocate_server ROOT DIRECTORY: conda writes its directories into each program over longer placeholders, which stops
# the server from finding them relative to itself. So write the mirror's into our copy, in the padding left over.
relocate_server() {
	ROOT=$1 DIRECTORY=$2 perl -0777 -i -pe '
		my $padding = "\0" x length $ENV{ROOT};
		s/\Q$ENV{DIRECTORY}\E$padding(?=\0)/$ENV{ROOT}$ENV{DIRECTORY}/g or die "no space for the path\n"' \
		"$private_bin/postgres" || exit_with_error "could not make a private copy of the installation of $PG_CONFIG"
}

# Mirrors the installation in $temp_directory with links, and puts its programs first on PATH.
mirror_installation() {
	local root=$temp_directory/install directory program bin lib share

	bin=$("$PG_CONFIG" --bindir) lib=$("$PG_CONFIG" --pkglibdir) share=$("$PG_CONFIG" --sharedir)
	run_as_server_user test -x "$bin/postgres" || exit_with_error "user $server_user, who runs the server, cannot read $bin"
	for directory in "$bin" "$lib" "$share"; do
		mkdir -p "$root$directory"
		cp -rs --remove-destination "$directory/." "$root$directory"
	done
	find "$root" -name 'nnembed*' -type l -delete

	# A program looks for the rest of the installation beside its real path, so these cannot be links.
	private_bin=$root$bin
	for program in "$bin"/{postgres,initdb,pg_*}; do
		cp --remove-destination "$program" "$private_bin"
	done
	if [[ ! $("$private_bin/pg_config" --sharedir) -ef $root$share ]]; then
		relocate_server "$root" "$lib"
		relocate_server "$root" "$share"
	fi
	PATH=$private_bin:$PATH
}

install_extension() {
	make -s -C "$build" install PG_CONFIG="$PG_CONFIG" DESTDIR="$temp_directory/install"
}

# All three steps, once there is a $temp_directory.
install_server() {
	build_extension
	mirror_installation
	install_extension
}

# start_cluster DIRECTORY [NAME=VALUE...]: creates the cluster if it is new, and points libpq at it.
# It listens only on a socket in a private directory.
start_cluster() {
	local directory=$1 setting options=

	export PGHOST=$temp_directory/run PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
	if [[ ! -e $directory/PG_VERSION ]]; then
		mkdir -p "$directory"
		chown_to_server_user "$directory"
		run_quietly run_server_program initdb --pgdata "$directory" --username postgres --auth trust --encoding UTF8 \
			--no-locale --no-sync
	fi
	for setting in listen_addresses= "unix_socket_directories=$PGHOST" "${@:2}"; do
		options+=" -c '$setting'"
	done
	cluster=$directory
	server_log=$temp_directory/run/server.log
	if ! run_server_program pg_ctl start --pgdata "$directory" --log "$server_log" --timeout 600 --options "$options" \
		>/dev/null; then
		cat "$server_log" >&2
		exit_with_error "the server did not start"
	fi
}
