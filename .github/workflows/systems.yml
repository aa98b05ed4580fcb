name: Real systems

on:
  schedule:
    - cron: "29 4 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  systems:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq valgrind
      - run: make systems
        env:
          PIP_NO_CACHE_DIR: "1" # torch brings several GB of CUDA; one copy on the disk is enough
      - run: make test-systems
        env:
          HARNESS_TESTS_REQUIRE_TOOLS: "1"
          PYTEST_ADDOPTS: --basetemp=${{ runner.temp }}/systems
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: systems
          path: ${{ runner.temp }}/systems/*[0-9]/out
