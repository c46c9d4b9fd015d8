name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      image: debian:12
      # The tests leave orphans that somebody must reap, and trace their own children.
      options: --init --cap-add=SYS_PTRACE
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: make test-deps test
