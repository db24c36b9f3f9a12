# shellcheck shell=bash
# Installs the drivers, the ORMs and the pooler that examples/ and test/clients use, and a second OpenBLAS.

# unpack_packages NAME PACKAGE...: unpacks Debian packages in $NNEMBED_CACHE/NAME, without installing them.
unpack_packages() {
	local prefix=$NNEMBED_CACHE/$1 packages=("${@:2}") archive

	[[ $(cat "$prefix/.packages" 2>/dev/null) != "${packages[*]}" ]] || return 0
	command -v apt-get >/dev/null || exit_with_error "this needs Debian's or Ubuntu's ${packages[*]}"
	log_info "Unpacking into $prefix: ${packages[*]}"
	refresh_package_lists
	rm -rf "$prefix"
	mkdir -p "$prefix"
	(cd "$prefix" && run_quietly apt-get download "${packages[@]}")
	for archive in "$prefix"/*.deb; do
		dpkg-deb --extract "$archive" "$prefix"
		rm "$archive"
	done
	echo "${packages[*]}" >"$prefix/.packages"
}

# Sets client_python.
install_python_clients() {
	install_conda_env python-clients python=3.13 psycopg=3 psycopg-c=3 sqlalchemy=2 alembic=1 django=6 numpy pytest mypy
	# shellcheck disable=SC2034
	client_python=$NNEMBED_CACHE/python-clients/bin/python
}

install_java_client() {
	install_packages default-jdk-headless libpostgresql-jdbc-java
	export CLASSPATH=/usr/share/java/postgresql.jar
}

# Debian's Node.js libraries cannot be installed beside a nodejs from another source.
install_node_client() {
	command -v node >/dev/null || install_packages nodejs
	unpack_packages node-pg node-pg node-split2 node-xtend node-readable-stream
	export NODE_PATH=$NNEMBED_CACHE/node-pg/usr/share/nodejs
}

# Sets POOLER, unless the user has. Installing PgBouncer would also start it as a service.
install_pgbouncer() {
	[[ -z ${POOLER:-} ]] || return 0
	install_packages libc-ares2 libevent-2.1-7
	unpack_packages pgbouncer pgbouncer
	export POOLER=$NNEMBED_CACHE/pgbouncer/usr/sbin/pgbouncer
}

# Sets OPENMP_BLAS_DIRECTORY for test/t/707_openmp.pl. Installing the package could change the system's OpenBLAS.
install_openmp_blas() {
	command -v apt-get >/dev/null || return 0
	install_packages libgomp1 libgfortran5
	unpack_packages openblas-openmp libopenblas0-openmp
	OPENMP_BLAS_DIRECTORY=$(echo "$NNEMBED_CACHE"/openblas-openmp/usr/lib/*/openblas-openmp)
	export OPENMP_BLAS_DIRECTORY
}

install_clients() {
	install_python_clients
	install_java_client
	install_node_client
}

# Starts a server with the extension, and compiles the Java programs. JDBC has no Unix sockets, so the server
# also listens on loopback, where it asks for a password. Its arguments are further settings.
start_client_cluster() {
	local port password

	select_postgres
	install_clients
	build_extension
	create_temp_directory
	mirror_installation
	install_extension
	# shellcheck disable=SC2154
	javac -Xlint:all,-path -Werror -d "$temp_directory/classes" examples/jdbc/*.java test/clients/probes/*.java
	export CLASSPATH=$CLASSPATH:$temp_directory/classes PYTHONDONTWRITEBYTECODE=1

	port=$("$client_python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
	password=$("$client_python" -c 'import secrets; print(secrets.token_hex())')
	printf 'local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n' >"$temp_directory/hba.conf"
	start_cluster "$temp_directory/run/cluster" listen_addresses=127.0.0.1 "port=$port" "hba_file=$temp_directory/hba.conf" \
		fsync=off "$@"
	export PGPORT=$port
	psql --no-psqlrc --quiet <<<"ALTER ROLE postgres PASSWORD '$password'"
	export PGHOST=127.0.0.1 PGPASSWORD=$password
}
