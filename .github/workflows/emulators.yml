name: CI emulators

on:
  schedule:
    - cron: "47 1 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  emulators:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: |
          conda create --yes --quiet --prefix "$RUNNER_TEMP/tools" --override-channels --channel conda-forge act nodejs=22 rsync uv
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - run: npm install --global gitlab-ci-local
      - run: make test-ci
        env:
          HARNESS_TESTS_REQUIRE_TOOLS: "1"
