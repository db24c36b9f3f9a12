#!/usr/bin/env bash
# make dist: packs the last commit as nnembed-VERSION.zip, in the form that PGXN takes.
source "$(dirname "$0")/lib/base.sh"

[[ -e .git ]] || exit_with_error "make dist packs a git checkout, and this is not one"
name=nnembed-$(git show HEAD:nnembed.control | sed -n "s/^default_version = '\(.*\)'/\1/p")
[[ -z $(git status --porcelain) ]] || log_info "Changes that are not committed are left out"
git archive --prefix "$name/" --output "$name.zip" HEAD
echo "$name.zip"
