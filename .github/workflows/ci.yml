name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests need Debian, and root in order to make namespaces and start containers.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
      # podman cannot keep its images on the container's own overlay file system.
      volumes: [/var/tmp, /tmp]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          .ci/run

  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: |
          sudo apt-get update
          sudo apt-get install -y valgrind
          rustup default 1.95
          scripts/release
      - uses: actions/upload-artifact@v5
        with:
          name: archive-${{ runner.arch }}
          path: dist/
          if-no-files-found: error
