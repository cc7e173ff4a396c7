name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Advisories appear without a commit.
  schedule:
    - cron: "17 4 * * 1"
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The script needs root on Debian. Its tests make namespaces and cgroups, and use IPv6 on loopback.
    container:
      image: rust:1.95-bookworm
      options: --init --privileged --cgroupns=host --sysctl net.ipv6.conf.all.disable_ipv6=0
      volumes:
        - /usr/share/miniconda:/usr/share/miniconda
    env:
      # This saves the runner's disk.
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          # scripts/test-compat builds the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - run: .github/prepare-container
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    container:
      image: rust:1.95-bookworm
      volumes:
        - /usr/share/miniconda:/usr/share/miniconda
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: .github/prepare-container
      - run: scripts/check-dependencies advisories
