name: Dask
cadence: weekly
description: |
  A scheduler and two workers compute ${{ vars.rounds }} graphs of 13 tasks.
  The scheduler really grows, by 10 to 16 KB a graph: its spans keep the task groups of finished graphs.
  25 KB is allowed, so that a short run can tell.

vars:
  rounds: 80  # for a soak: --set rounds=15000

workloads:
  - &cluster
    name: cluster
    rounds: {count: "${{ vars.rounds }}", marker: &marker 'round \d+ done', from: driver, timeout: 2m}
    abort_above: 2GiB
    env:
      PYTHONPATH: .  # so that the workers find tasks.py
      OPENBLAS_NUM_THREADS: 1
      DASK_TEMPORARY_DIRECTORY: ${{ workdir }}
      # Dask's logs are bounded, but at their default lengths they go on filling for an hour.
      DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH: 50
      DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__LOG_LENGTH: 10
      DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "False"
    setup:
      - {command: "test -e .venv/built || { echo No environment yet: run make systems.; exit 1; }", shell: true}
    servers:
      - name: scheduler
        command: >-
          .venv/bin/dask scheduler --host 127.0.0.1 --port ${{ ports.scheduler }}
          --no-dashboard --dashboard-address 127.0.0.1:0
        ready: {log: Scheduler at}
        checks:
          memory: {growth: 25KB/round}
      - name: worker
        command: >-
          .venv/bin/dask worker 127.0.0.1:${{ ports.scheduler }} --host 127.0.0.1 --nthreads 1
          --no-dashboard --dashboard-address 127.0.0.1:0
        replicas: 2
        ready: {log: Registered to}
    clients:
      - name: driver
        command: .venv/bin/python driver.py 127.0.0.1:${{ ports.scheduler }} ${{ rounds }} ${{ artifacts }}/tasks.csv

  - <<: *cluster
    name: leaky-task
    description: A control. One kind of task keeps its input in the worker.
    expect: {fail: worker.memory.growth}
    rounds: {count: 40, marker: *marker, from: driver, timeout: 2m}
    clients:
      - name: driver
        command: >-
          .venv/bin/python driver.py 127.0.0.1:${{ ports.scheduler }} ${{ rounds }} ${{ artifacts }}/tasks.csv --leak
