# The checks are all in .ci/run. This only gives it a Debian machine with Rust and micromamba.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: rust:1-bookworm
      # Some tests make network namespaces. --init reaps the servers that tests leave to it.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      # The checkout belongs to another user, and a packaging test clones it.
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
