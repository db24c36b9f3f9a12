name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # .ci/run installs from Debian's packages, and builds Debian's PostgreSQL source package with assertions.
    container: debian:12
    timeout-minutes: 60
    steps:
      - name: Install the tools that .ci/run needs to start
        run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git make
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run
