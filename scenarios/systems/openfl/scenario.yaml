name: OpenFL
cadence: weekly
description: |
  An aggregator and two collaborators train a model with 1 MB of weights for ${{ vars.rounds }} rounds.
  Each member is judged by the round. OpenFL's own memory logs are kept as artifacts.

vars:
  rounds: 80  # for a soak: --set rounds=5000
  control_rounds: 25

workloads:
  - &federation
    name: federation
    rounds: {count: "${{ vars.rounds }}", marker: &marker 'Saving round \d+', from: aggregator, timeout: 2m}
    abort_above: 2GiB
    env: {OPENBLAS_NUM_THREADS: 1}
    setup:
      - &built {command: "test -e .venv/built || { echo No environment yet: run make systems.; exit 1; }", shell: true}
      - .venv/bin/python prepare.py ${{ workdir }} ${{ rounds }} ${{ ports.aggregator }} Runner
      - &initialize .venv/bin/python fx.py ${{ workdir }} plan initialize
    servers:
      - name: aggregator
        command: .venv/bin/python fx.py ${{ workdir }} aggregator start
        ready: {tcp: "${{ ports.aggregator }}", timeout: 2m}
    clients:
      - name: collaborator
        command: .venv/bin/python fx.py ${{ workdir }} collaborator start -n collaborator-${{ replica }}
        replicas: 2

  - <<: *federation
    name: keeps-weights
    description: A control. The task runner keeps each round's weights.
    expect: {fail: collaborator.memory.growth}
    rounds: {count: "${{ vars.control_rounds }}", marker: *marker, from: aggregator, timeout: 2m}
    setup:
      - *built
      - .venv/bin/python prepare.py ${{ workdir }} ${{ rounds }} ${{ ports.aggregator }} LeakyRunner
      - *initialize
