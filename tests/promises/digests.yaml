# Between them, these workloads use every key of the first release that a digest depends on.
name: Digests
vars: {size: 150MB, greeting: hello there}
sampling: {interval: 0.2s}
checks: {threads: {peak: 40}}
workloads:
  - name: plain
    clients: [{name: job, command: "${{ python }} job.py"}]
  - name: served
    matrix: {protocol: [http, grpc]}
    duration: {min: 1m, max: 5m}
    timeout: 1h
    abort_above: 2GB
    env: {GREETING: "${{ vars.greeting }}"}
    setup: [./build.sh, {command: "echo it's \"${{ vars.greeting }}\" > note", shell: true}]
    teardown: ./clean.sh
    checks: {warmup: 20%, memory: {mean_max: {limit: "${{ vars.size }}", trim: 5%}, growth: 5MB/h}}
    servers:
      - name: api
        command: [./api, --port, "${{ ports.api }}", "${{ matrix.protocol }}"]
        cwd: ${{ workdir }}
        env: {MODE: test}
        ready: {http: "http://127.0.0.1:${{ ports.api }}/ready", timeout: 2m}
        stop: {signal: INT, grace: 3s}
        tree: false
        checks: {gpu: {peak: 1GiB}, fds: off, open_files: {"*.log": 3}}
      - name: daemon
        command: ./daemon start
        ready: {command: ./daemon status}
        pid: {file: "${{ workdir }}/daemon.pid"}
        stop: {command: ./daemon stop}
        exit_codes: [0, 3]
    clients:
      - {name: load, command: "./load ${{ replica }}", replicas: 2, checks: off}
  - name: federation
    rounds: {count: 20, marker: 'round (\d+) done', from: aggregator, timeout: 30s}
    expect: fail
    servers:
      - {name: aggregator, command: ./aggregator, ready: {log: listening}, sampler: massif, checks: {enabled: on}}
    clients:
      - {name: member, command: ./member, pid: {command: pgrep member}, checks: {memory: {growth: 100KB/round}}}
  - name: later
    skip: Waiting for the driver fix.
    rounds: 3
    checks: {warmup: 1 round, threads: off}
    clients: [{name: job, command: "./job ${{ round }}"}]
