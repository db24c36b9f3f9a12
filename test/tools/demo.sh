#!/usr/bin/env bash
# make demo: starts a temporary server with the extension, and runs test/demo/tour.sh against it.
source "$(dirname "$0")/lib/base.sh"
source test/tools/lib/packages.sh
source test/tools/lib/server.sh

select_postgres
install_packages dataset-fashion-mnist
build_extension
create_temp_directory
mirror_installation
install_extension
log_info "Starting a temporary cluster in $temp_directory"
start_cluster "$temp_directory/run/cluster" shared_buffers=512MB fsync=off
bash test/demo/tour.sh /usr/share/datasets/fashion-mnist
