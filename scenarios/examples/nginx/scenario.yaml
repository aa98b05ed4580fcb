name: nginx
description: |
  A caching proxy, which needs nginx on the PATH and the harness to be root. With 1,000 pages its index stays level.
  In the control every page is new, and the index grows.
vars: {soak: 40s}

workloads:
  - &proxy
    name: known-pages
    duration: ${{ vars.soak }}
    servers:
      - name: nginx
        command: nginx -e stderr -p ${{ workdir }} -c nginx.conf
        user: nobody
        files: {nginx.conf: nginx.conf.in}
        ready: {http: "http://127.0.0.1:${{ ports.web }}/"}
    clients:
      - {name: load, http: {url: "http://127.0.0.1:${{ ports.web }}/page/${{ key }}", rate: 400/s}}

  - <<: *proxy
    name: ever-new-pages
    expect: {fail: nginx.memory.growth}
    clients:
      - {name: load, http: {url: "http://127.0.0.1:${{ ports.web }}/page/${{ n }}", rate: 400/s}}
