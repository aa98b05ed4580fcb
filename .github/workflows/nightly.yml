name: Nightly memory growth

on:
  schedule:
    - cron: "17 2 * * *" # off the hour, when GitHub delays and drops the most
  workflow_dispatch:

permissions:
  contents: read
  actions: read

# One at a time, so that each run adds to the history of the one before.
concurrency: nightly-${{ github.ref }}

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./
        with:
          scenario: scenarios/nightly.yaml
          set: |
            soak=10m
            rounds=1000
          diagnose: true
        env:
          HARNESS_SMTP_URL: ${{ secrets.HARNESS_SMTP_URL }}
          HARNESS_SMTP_PASSWORD: ${{ secrets.HARNESS_SMTP_PASSWORD }}
          HARNESS_NOTIFY_URLS: ${{ secrets.HARNESS_NOTIFY_URLS }}
          HARNESS_EMAIL_TO: ${{ vars.HARNESS_EMAIL_TO }}
          HARNESS_EMAIL_FROM: ${{ vars.HARNESS_EMAIL_FROM }}
