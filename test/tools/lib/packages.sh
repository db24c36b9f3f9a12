# shellcheck shell=bash
# Installs what is missing, from Debian or Ubuntu and from conda-forge.

# shellcheck disable=SC2034
COMPILER_PACKAGES=(gcc make libc6-dev libopenblas-dev)

run_as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		exit_with_error "there is no sudo; run this as root, then try again: $*"
	fi
}

refresh_package_lists() {
	[[ -z ${are_package_lists_fresh:-} ]] || return 0
	run_as_root apt-get update -qq
	are_package_lists_fresh=yes
}

install_packages() {
	local package missing=()

	if ! command -v apt-get >/dev/null; then
		log_info "This is not Debian or Ubuntu, so the equivalents of these must be installed already: $*"
		return
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]} > 0)) || return 0

	log_info "Installing missing packages: ${missing[*]}"
	refresh_package_lists
	run_quietly run_as_root bash test/tools/lib/apt-install.sh "${missing[@]}"
}

# Sets PG_CONFIG to the distribution's PostgreSQL: the newest that is installed, or else its default version.
install_system_postgres() {
	local server version=

	for server in /usr/lib/postgresql/1[5-9]/bin/postgres; do
		[[ ! -x $server ]] || version=$(cut -d/ -f5 <<<"$server")
	done
	if [[ -z $version ]]; then
		command -v apt-get >/dev/null || exit_with_error "install PostgreSQL 15 to 19, and set PG_CONFIG to its pg_config"
		log_info "Looking up this system's version of PostgreSQL"
		refresh_package_lists
		version=$(LC_ALL=C apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')
		((version >= 15)) || exit_with_error "this system packages PostgreSQL $version, and nnembed needs 15 to 19:" \
			"install one (apt.postgresql.org has them), or set PG_CONFIG"
	fi
	install_packages "postgresql-$version" "postgresql-server-dev-$version"
	PG_CONFIG=/usr/lib/postgresql/$version/bin/pg_config
}

# install_conda_env NAME PACKAGE...: makes $NNEMBED_CACHE/NAME, unless it was made from the same list before.
install_conda_env() {
	local prefix=$NNEMBED_CACHE/$1 packages=("${@:2}")

	[[ $(cat "$prefix/.packages" 2>/dev/null) != "${packages[*]}" ]] || return 0
	command -v micromamba >/dev/null || exit_with_error "micromamba is needed to install ${packages[*]} from conda-forge:" \
		"see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
	log_info "Installing into $prefix from conda-forge: ${packages[*]}"
	rm -rf "$prefix"
	run_quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
	echo "${packages[*]}" >"$prefix/.packages"
}

# install_conda_postgres [VERSION]: sets PG_CONFIG to conda-forge's PostgreSQL, with the compiler that its PGXS names.
# The default is 18, which also gets pgvector.
# shellcheck disable=SC2120
install_conda_postgres() {
	local version=${1:-18} platform=linux-64 extensions=()

	[[ $(uname -m) != aarch64 ]] || platform=linux-aarch64
	((version != 18)) || extensions=(pgvector)
	install_conda_env "postgresql-$version" "postgresql=$version" "${extensions[@]}" openblas "gcc_$platform" \
		"sysroot_$platform=2.17"
	PG_CONFIG=$NNEMBED_CACHE/postgresql-$version/bin/pg_config
}

# Sets PG_CONFIG to the one that the user named, or else to the one on PATH, or else to the distribution's.
select_postgres() {
	local on_path

	install_packages "${COMPILER_PACKAGES[@]}"
	[[ -z ${PG_CONFIG:-} ]] || return 0
	on_path=$(command -v pg_config || true)
	# Debian's pg_config comes with libpq-dev too, so it does not show that there is a server.
	if [[ -n $on_path && ! $on_path -ef /usr/bin/pg_config && -x $("$on_path" --bindir)/postgres ]]; then
		PG_CONFIG=$on_path
	else
		install_system_postgres
	fi
}

# download_postgres_source DIRECTORY: unpacks the source package of the distribution's PostgreSQL in DIRECTORY. apt gets
# a private source list, so the system's needs no deb-src entry.
download_postgres_source() {
	local directory=$1 package options

	package=postgresql-$(install_system_postgres >&2 && cut -d/ -f5 <<<"$PG_CONFIG")
	options=(-qq -o "Dir::Etc::SourceList=$directory/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$directory/lists" -o "Dir::Cache=$directory/cache")
	refresh_package_lists
	mkdir -p "$directory"/{lists,cache}
	apt-cache madison "$package" | awk '$NF == "Packages" { sub("/", " ", $6); print "deb-src", $5, $6 }' |
		sort -u >"$directory/sources.list"
	run_quietly apt-get "${options[@]}" update
	(cd "$directory" && run_quietly apt-get "${options[@]}" --download-only source "$package")
	tar -x -f "$directory/$package"_*.orig.tar.* -C "$directory" --strip-components 1 --no-same-owner
}

# Sets PG_CONFIG to the distribution's PostgreSQL compiled with --enable-cassert, which is built once in the cache.
install_cassert_postgres() {
	local prefix=$NNEMBED_CACHE/postgresql-cassert

	PG_CONFIG=$prefix/bin/pg_config
	[[ ! -e $prefix/.complete ]] || return 0
	install_packages "${COMPILER_PACKAGES[@]}" bison flex bzip2 perl libipc-run-perl liblz4-dev zlib1g-dev
	log_info "Building PostgreSQL with assertions in $prefix"
	rm -rf "$prefix"
	download_postgres_source "$prefix/source"
	(
		cd "$prefix/source" || exit
		run_quietly ./configure --prefix "$prefix" --enable-cassert --enable-tap-tests --with-lz4 --without-icu \
			--without-readline CFLAGS='-O1 -g1'
		run_quietly make -j "$(nproc)" install
		run_quietly make -j "$(nproc)" -C contrib/postgres_fdw install
	)
	rm -rf "$prefix/source"
	touch "$prefix/.complete"
}
