#!/usr/bin/env bash
# make upgrade: takes models and indexes through pg_upgrade, from conda-forge's PostgreSQL $FROM to its 18.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh

install_conda_postgres "${FROM:-15}"
export OLD_PG_CONFIG=$PG_CONFIG
install_conda_postgres 18
PG_CONFIG=$PG_CONFIG SUITES=tap TESTS=703_pg_upgrade.pl exec bash test/tools/test.sh
