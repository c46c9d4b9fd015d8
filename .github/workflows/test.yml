name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # The tests leave orphans that somebody must reap, and make namespaces, mounts and a chroot.
      options: --init --privileged
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git make
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
