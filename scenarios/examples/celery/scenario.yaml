name: Celery
description: |
  Celery's prefork workers with Redis, which needs redis-server on the PATH. In the control each task leaks, and
  --max-tasks-per-child would hide that from a test that looks only at the sum.
vars: {soak: 40s}

workloads:
  - &work
    name: tasks
    duration: ${{ vars.soak }}
    abort_above: 1GiB
    env: &broker {BROKER: "redis://127.0.0.1:${{ ports.redis }}"}
    setup:
      - {command: "test -e .venv/built || { echo No environment yet: run make examples.; exit 1; }", shell: true}
    servers:
      - name: redis
        command: redis-server --bind 127.0.0.1 --port ${{ ports.redis }} --dir ${{ workdir }} --save ""
        ready: {tcp: "${{ ports.redis }}"}
        gauges:
          used_memory: {command: [sh, -c, 'redis-cli -p "$0" info memory | grep used_memory:', "${{ ports.redis }}"], unit: B}
      - name: worker
        command: .venv/bin/celery --app tasks worker --concurrency 2 --max-tasks-per-child 200 --loglevel warning
        ready: {command: .venv/bin/celery --app tasks inspect ping}
    clients:
      - name: producer
        command: .venv/bin/python tasks.py
        work: {marker: 'tasks done: (\d+)'}

  - <<: *work
    name: keeps-thumbnails
    expect: {fail: worker.memory.growth}
    env: {<<: *broker, LEAK: 1}
