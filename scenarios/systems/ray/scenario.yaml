name: Ray Tune
cadence: weekly
description: |
  Population-based training pauses and restarts four trials on two CPUs for ${{ vars.soak }}.
  A round is ten results. Ray's driver really keeps 5 KB a round, and its tree takes up to 90 KB in the first minute.
  200 KB a round is allowed.

vars:
  soak: 45s  # for a soak: --set soak=2h

checks:
  memory: {growth: 200KB/round}
  # The logger holds one for each trial. Tune opens more for a moment, when it copies them to storage.
  open_files: {"*events.out.tfevents*": 20}

workloads:
  - &population
    name: population
    duration: ${{ vars.soak }}
    rounds: {marker: '\d+ results:', from: tune, timeout: 2m}
    abort_above: 4GiB
    env:
      RAY_USAGE_STATS_ENABLED: 0
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: 0  # on Linux too, this keeps the node's address at 127.0.0.1
      RAY_LOG_MONITOR_MAX_OPEN_FILES: 10  # it opens two for each new worker, up to 200 by default
      RAY_task_events_max_num_task_in_gcs: 100  # the default, 100,000, is slow to fill
      HOME: ${{ workdir }}  # Ray writes a token into ~/.ray
      TUNE_DISABLE_AUTO_CALLBACK_LOGGERS: 1
      OPENBLAS_NUM_THREADS: 1
    setup:
      - {command: "test -e .venv/built || { echo No environment yet: run make systems.; exit 1; }", shell: true}
    servers:
      # The driver, and all that Ray starts below it. It needs no `ray stop`: the harness ends the whole tree.
      - &tune
        name: tune
        command: .venv/bin/python population.py ${{ workdir }}
        ready: {log: scored, timeout: 2m}

  - <<: *population
    name: forgets-writers
    description: A control. The logger opens a new writer whenever a trial restarts, and never closes the old one.
    expect: {fail: tune.open_files}
    duration: 30s
    servers:
      - <<: *tune
        command: .venv/bin/python population.py ${{ workdir }} --leak
