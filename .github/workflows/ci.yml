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
    # Debian's packages are the servers that the tests are written against.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  oldest-rust:
    runs-on: ubuntu-latest
    container: rust:1.94-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: cargo check --locked --all-features -p relayer-runtime -p relayer-cli
