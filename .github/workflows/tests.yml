name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # the newest versions change without a commit
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tests:
    name: ${{ matrix.system }}, ${{ matrix.versions }} versions
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        versions: [lowest, newest]
        include:
          - { versions: lowest, python: "3.11" }
          - { versions: newest, python: "3.14" } # the last that Beam supports
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.versions == 'lowest'
        run: .ci/test-lowest -n auto
      - if: matrix.versions == 'newest'
        run: make test

  checks:
    name: Lint and fuzz
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make lint
      - run: make fuzz

  runners:
    name: Flink and the other runners
    runs-on: ubuntu-24.04 # comes with Chromium and PostgreSQL
    timeout-minutes: 90
    env:
      REQUIRE_FLINK: "1" # fail, rather than skip, if Beam's job server cannot be fetched
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - id: seaweedfs
        uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: seaweedfs
          create-args: seaweedfs
          condarc: "channels: [conda-forge]"
          init-shell: none
      - name: Put SeaweedFS on the PATH
        env:
          PREFIX: ${{ steps.seaweedfs.outputs.environment-path }}
        run: sudo ln -s "$PREFIX/bin/weed" /usr/local/bin/weed
      - run: sudo apt-get update && sudo apt-get install -y nginx
      - run: make test-runners
