name: PostgreSQL
description: |
  PostgreSQL under pgbench, which needs the harness to be root. In the control, one session never deallocates its
  prepared statements.
vars:
  soak: 40s
  bin: /usr/lib/postgresql/15/bin  # `pg_config --bindir` prints it

workloads:
  - &bench
    name: pgbench
    duration: ${{ vars.soak }}
    env: &address {PGHOST: 127.0.0.1, PGPORT: "${{ ports.db }}", PGUSER: postgres}
    setup:
      - {command: "${{ vars.bin }}/initdb --no-sync --auth trust ${{ workdir }}/db", user: postgres}
    servers:
      - name: postgres
        # Small buffers are full early. Large ones would fill for the whole run, like any cache.
        command: ${{ vars.bin }}/postgres -D ${{ workdir }}/db -h 127.0.0.1 -k ${{ workdir }} -c shared_buffers=8MB
        user: postgres
        cwd: ${{ workdir }}
        ready: {command: "${{ vars.bin }}/pg_isready"}
        prepare: ["${{ vars.bin }}/pgbench --initialize --quiet --scale 2"]
        stop: {signal: INT}
    clients:
      - name: load
        command: ${{ vars.bin }}/pgbench --client 4 --rate 200 --time 100000
        checks: off
      - name: session
        command: ${{ python }} session.py | ${{ vars.bin }}/psql --quiet --set ON_ERROR_STOP=1 --tuples-only
        shell: true
        work: {marker: '\d'}
        checks: off

  - <<: *bench
    name: keeps-statements
    expect: {fail: postgres.memory.growth}
    env: {<<: *address, LEAK: 1}
