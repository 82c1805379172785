version: 1
description: 40 workloads that shrink to about a third each night
zones: [a, b, c]
nodeTypes:
  - {name: large, price: 0.384, allocatable: {cpu: 8, memory: 32Gi}}
daemons:
  - {cpu: 100m, memory: 128Mi}
  - {cpu: 150m, memory: 256Mi}
workloads:
  - name: web
    count: 40
    pattern: daily
    peak: [8, 50]
    trough: [0.25, 0.45]
    spreads: [zone, zone, soft-zone, none]
    sizes:
      - {cpu: 250m, memory: 512Mi}
      - {cpu: 250m, memory: 1Gi}
      - {cpu: 500m, memory: 1Gi}
      - {cpu: 500m, memory: 2Gi}
      - {cpu: 1, memory: 3Gi}
