name: Containers and hosts

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  places:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq openssh-server podman podman-compose
      - run: make .venv/.installed-test
      # As root, for the tests that need namespaces.
      - run: sudo env "PATH=$PATH" HARNESS_TESTS_REQUIRE_TOOLS=1 make test-containers
      - run: sudo env "PATH=$PATH" HARNESS_TESTS_REQUIRE_TOOLS=1 make test TESTS=tests/targets
