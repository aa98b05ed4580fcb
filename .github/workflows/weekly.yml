name: Weekly memory growth

on:
  schedule:
    - cron: "43 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read
  actions: read

# One at a time, so that each run adds to the history of the one before.
concurrency: weekly-${{ github.ref }}

jobs:
  weekly:
    uses: ./.github/workflows/sharded.yml
    with:
      scenario: scenarios/weekly.yaml
      shards: 5
      set: |
        soak=2h
        rounds=10000
      diagnose: true
    secrets:
      HARNESS_SMTP_URL: ${{ secrets.HARNESS_SMTP_URL }}
      HARNESS_SMTP_PASSWORD: ${{ secrets.HARNESS_SMTP_PASSWORD }}
      HARNESS_NOTIFY_URLS: ${{ secrets.HARNESS_NOTIFY_URLS }}
