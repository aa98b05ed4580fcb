name: Memory growth

on:
  schedule:
    - cron: "17 3 * * 1" # Mondays, UTC; off the hour, when GitHub delays or drops fewer runs
  pull_request: # fails only for what is new or worse than on the base branch
  workflow_dispatch:

permissions:
  contents: read
  actions: read # to fetch the history from the last run
  pull-requests: write # to keep one comment up to date

# One run of a branch at a time, so that each adds to the history of the one before.
concurrency:
  group: memory-growth-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  soak:
    runs-on: ubuntu-latest
    timeout-minutes: 180 # the soak, and a second one to diagnose a failure
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # The example needs nothing more. Steps that build or install your own program go here.
      - uses: OWNER/REPO@REF
        with:
          scenario: scenarios/weekly.yaml
          set: soak=${{ github.event_name == 'pull_request' && '5m' || '1h' }}
          diagnose: true
        env: # all optional: the summary is mailed, or sent to a chat, once these are set
          HARNESS_SMTP_URL: ${{ secrets.HARNESS_SMTP_URL }}
          HARNESS_SMTP_PASSWORD: ${{ secrets.HARNESS_SMTP_PASSWORD }}
          HARNESS_EMAIL_TO: ${{ vars.HARNESS_EMAIL_TO }}
          HARNESS_EMAIL_FROM: ${{ vars.HARNESS_EMAIL_FROM }}
          HARNESS_NOTIFY_URLS: ${{ secrets.HARNESS_NOTIFY_URLS }}
