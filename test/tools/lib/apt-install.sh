#!/usr/bin/env bash
# Installs packages, as root. Debian's server package would also create and start a cluster: this stops that.
set -euo pipefail

no_cluster=/etc/postgresql-common/createcluster.d/zz-nnembed.conf
if [[ " $*" == *" postgresql-"* ]]; then
	trap 'rm -f "$no_cluster"' EXIT
	mkdir -p "$(dirname "$no_cluster")"
	echo 'create_main_cluster = false' >"$no_cluster"
fi
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
