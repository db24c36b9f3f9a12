#!/usr/bin/env bash
# make test SUITES=package: installs from a git URL and from the package of make dist, away from the checkout and
# into a private installation, and runs the main job on each.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh

# A repository of the files as they are now, committed or not.
publish_working_tree() {
	local git=(git --git-dir "$temp_directory/nnembed.git" --work-tree . -c user.name=test -c user.email=test@localhost)

	git init --quiet --bare "$temp_directory/nnembed.git"
	"${git[@]}" add --all
	"${git[@]}" commit --quiet --no-gpg-sign --no-verify --message "The working tree"
}

# run_main_job DATABASE
run_main_job() {
	createdb "$1" && psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --output /dev/null --file test/main_job.sql "$1"
}

install_from_git() {
	git clone --quiet "file://$temp_directory/nnembed.git" "$clone" &&
		make -s -C "$clone" && make -s -C "$clone" install && run_main_job from_git
}

check_uninstall() {
	make -s -C "$clone" uninstall &&
		! find "$temp_directory/install" -name 'nnembed*' | grep . &&
		! git -C "$clone" status --porcelain | grep .
}

install_from_package() {
	local package

	package=$(make -s -C "$clone" dist) &&
		(run_quietly pgxn install --nosudo --pg_config "$PG_CONFIG" "$clone/$package") && run_main_job from_package
}

# The package must carry the released install scripts and the update scripts.
update_from_oldest_version() {
	createdb updated &&
		psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 updated \
			--command "CREATE EXTENSION nnembed VERSION '0.1.0'" --command 'ALTER EXTENSION nnembed UPDATE' &&
		diff <(ls sql/install) <(find "$temp_directory/install" -name 'nnembed*.sql' -printf '%f\n' | sort)
}

# META.json must name exactly the extensions that were installed, at their versions.
check_metadata() {
	[[ $(psql --no-psqlrc --tuples-only --no-align --set meta="$(<META.json)" <<<"
		SELECT bool_and((default_version = value ->> 'version' AND default_version = :'meta'::json ->> 'version'
			AND value ->> 'file' = name || '.control') IS TRUE)
		FROM json_each(:'meta'::json -> 'provides')
			FULL JOIN (SELECT * FROM pg_available_extensions WHERE name ~ '^nnembed') AS installed ON key = name") == t ]]
}

select_postgres
install_packages git pgxnclient
check_pg_config
create_temp_directory
mirror_installation
start_cluster "$temp_directory/run/cluster" fsync=off
publish_working_tree
clone=$temp_directory/clone
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS PG_CONFIG DESTDIR=$temp_directory/install

run_step "make && make install from a git URL" install_from_git
run_step "make uninstall removes it all, and git ignores all that was built" check_uninstall
run_step "pgxn install of the package" install_from_package
run_step "ALTER EXTENSION UPDATE with the package" update_from_oldest_version
run_step "META.json" check_metadata
finish_steps
