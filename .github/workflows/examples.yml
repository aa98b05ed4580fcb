name: Examples

on:
  schedule:
    - cron: "23 3 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  examples:
    runs-on: ubuntu-latest
    # Some examples change their user, which takes root, and they name the folder of Debian 12's PostgreSQL.
    container: python:3.11-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: apt-get update && apt-get install --yes --no-install-recommends nginx-light postgresql redis-server wrk
      - uses: grafana/setup-k6-action@v1
      - run: make test-examples
