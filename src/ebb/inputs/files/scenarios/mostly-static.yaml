version: 1
description: 32 workloads that never scale, and 8 on a daily cycle
zones: [a, b, c]
nodeTypes:
  - {name: large, price: 0.384, allocatable: {cpu: 8, memory: 32Gi}}
daemons:
  - {cpu: 100m, memory: 128Mi}
  - {cpu: 150m, memory: 256Mi}
workloads:
  - name: fixed
    count: 32
    pattern: static
    peak: [8, 50]
    spreads: [zone, zone, soft-zone, none]
    sizes:
      - {cpu: 250m, memory: 512Mi}
      - {cpu: 250m, memory: 1Gi}
      - {cpu: 500m, memory: 1Gi}
      - {cpu: 500m, memory: 2Gi}
      - {cpu: 1, memory: 3Gi}
  - name: web
    count: 8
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
