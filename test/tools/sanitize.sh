#!/usr/bin/env bash
# make sanitize: make test, with the extension compiled for AddressSanitizer and UndefinedBehaviorSanitizer.
NNEMBED_CHECKER=asan exec bash "$(dirname "$0")/test.sh"
