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
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make systems
      - run: make test-systems
