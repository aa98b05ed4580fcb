name: Memory growth
on:
  schedule:
    - cron: "17 3 * * 1" # Mondays, UTC; off the hour, when GitHub delays or drops fewer runs
  workflow_dispatch:
permissions:
  contents: read
  actions: read # to fetch the history from the last run
jobs:
  soak:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      # Build or install your program here.
      # Replace OWNER with the account that holds your copy of the harness.
      - uses: OWNER/memory-growth-harness@main
        with:
          scenario: scenarios/weekly.yaml
          set: soak=1h
        env: # the summary is mailed once these are set
          HARNESS_SMTP_URL: ${{ secrets.HARNESS_SMTP_URL }}
          HARNESS_SMTP_PASSWORD: ${{ secrets.HARNESS_SMTP_PASSWORD }}
          HARNESS_EMAIL_TO: ${{ vars.HARNESS_EMAIL_TO }}
          HARNESS_EMAIL_FROM: ${{ vars.HARNESS_EMAIL_FROM }}
