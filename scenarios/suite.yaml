# What nightly.yaml and weekly.yaml run. They differ only in their vars.
name: Inference Server
cadence: ${{ vars.cadence }}
description: |
  Each of four models is served to two clients for ${{ vars.soak }}, and a federation of an aggregator and two
  collaborators trains for ${{ vars.rounds }} rounds. No process may keep growing after warm-up.
  Memory that rises at first and then stays level is fine.

vars:
  cadence: manual
  soak: 12s
  rounds: 30
  interval: 0.2s

sampling:
  interval: ${{ vars.interval }}

workloads:
  - name: serve
    matrix: {model: [linear, mlp, attention, embedding]}
    duration: ${{ vars.soak }}
    abort_above: 2GiB
    env: &one-thread {OPENBLAS_NUM_THREADS: 1}
    servers:
      - name: server
        command: ${{ python }} workloads/inference_server.py --model ${{ matrix.model }} --port ${{ ports.api }}
        ready: {http: "http://127.0.0.1:${{ ports.api }}/ready"}
        checks:
          memory: {mean_max: 150MB}
    clients:
      - name: client
        command: ${{ python }} workloads/inference_client.py ${{ ports.api }}
        replicas: 2
        checks:
          memory: {mean_max: 1MB}

  - name: federation
    rounds: {count: "${{ vars.rounds }}", marker: 'round \d+ done', from: aggregator, timeout: 60s}
    abort_above: 2GiB
    env: *one-thread
    servers:
      - name: aggregator
        command: ${{ python }} workloads/federation.py aggregator --port ${{ ports.federation }} --rounds ${{ rounds }}
        ready: {log: aggregator is listening}
    clients:
      - name: collaborator
        command: ${{ python }} workloads/federation.py collaborator --port ${{ ports.federation }} --id ${{ replica }}
        replicas: 2
