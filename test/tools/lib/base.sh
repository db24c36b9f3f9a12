# shellcheck shell=bash
# What every tool starts with: strict mode, the repository root as working directory, and messages.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."

# Our options must not reach the builds that we start: PGXS has a DATA of its own.
unset MAKEFLAGS MFLAGS MAKELEVEL
export -n DATA

# Root's cache has to be readable by the unprivileged user that runs its servers.
umask 022
if ((EUID == 0)); then
	: "${NNEMBED_CACHE:=/var/cache/nnembed}"
else
	: "${NNEMBED_CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/nnembed}"
fi
NNEMBED_CACHE=$(realpath -m "$NNEMBED_CACHE")

log_info() {
	printf '==> %s\n' "$*" >&2
}

exit_with_error() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

# Runs a command, and shows its output only if it fails.
run_quietly() {
	local output
	output=$("$@" 2>&1) && return
	printf '%s\n' "$output" >&2
	exit_with_error "this command failed: $*"
}

failed_steps=()

# run_step NAME COMMAND...: runs a check, and continues if it fails so that one run shows every failure.
run_step() {
	log_info "$1"
	"${@:2}" || failed_steps+=("$1")
}

finish_steps() {
	((${#failed_steps[@]} == 0)) || exit_with_error "failed:$(printf ' [%s]' "${failed_steps[@]}")"
	log_info "All passed in $SECONDS s"
}
