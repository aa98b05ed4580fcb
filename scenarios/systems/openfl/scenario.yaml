name: OpenFL
cadence: weekly
description: |
  An aggregator and two collaborators train a model with 1 MB of weights for ${{ vars.rounds }} rounds.
  Each member really grows, by about 10 KB a round and up to 120 KB at first; 150 KB a round is allowed.
  OpenFL's own memory logs are kept as artifacts.

vars:
  rounds: 150  # for a soak: --set rounds=5000
  control_rounds: 60
  # Across hosts, as ssh names them. Empty is this machine.
  aggregator_host: ""
  collaborator_1_host: ""
  collaborator_2_host: ""
  aggregator_address: 127.0.0.1  # where it listens, without TLS, and where the collaborators find it
  folder: .  # this folder, with its environment built, as the members' machines have it

checks:
  memory: {growth: 150KB/round}

workloads:
  - &federation
    name: federation
    rounds: {count: "${{ vars.rounds }}", marker: &marker 'Saving round \d+', from: aggregator, timeout: 2m}
    abort_above: 2GiB
    env:
      AGGREGATOR_ADDRESS: ${{ vars.aggregator_address }}
      OPENBLAS_NUM_THREADS: 1
      # Large buffers go straight back to the system. Otherwise glibc's arenas wander by 15 MB for hundreds of rounds.
      MALLOC_MMAP_THRESHOLD_: 131072
    setup:
      - &built {command: "test -e .venv/built || { echo No environment yet: run make systems.; exit 1; }", shell: true}
      - .venv/bin/python prepare.py ${{ workdir }} ${{ rounds }} ${{ ports.aggregator }} Runner
      - &initialize .venv/bin/python fx.py ${{ workdir }} plan initialize
    servers:
      - name: aggregator
        host: ${{ vars.aggregator_host }}
        cwd: ${{ vars.folder }}
        command: .venv/bin/python fx.py ${{ workdir }} aggregator start
        ready: {tcp: "${{ vars.aggregator_address }}:${{ ports.aggregator }}", timeout: 2m}
    clients:
      - name: collaborator-1
        host: ${{ vars.collaborator_1_host }}
        cwd: ${{ vars.folder }}
        command: .venv/bin/python fx.py ${{ workdir }} collaborator start -n collaborator-1
      - name: collaborator-2
        host: ${{ vars.collaborator_2_host }}
        cwd: ${{ vars.folder }}
        command: .venv/bin/python fx.py ${{ workdir }} collaborator start -n collaborator-2

  - <<: *federation
    name: keeps-weights
    description: A control. The task runner keeps each round's weights.
    expect: {fail: collaborator.memory.growth}
    rounds: {count: "${{ vars.control_rounds }}", marker: *marker, from: aggregator, timeout: 2m}
    setup:
      - *built
      - .venv/bin/python prepare.py ${{ workdir }} ${{ rounds }} ${{ ports.aggregator }} LeakyRunner
      - *initialize
