version: 1
description: 120 small workloads that never scale, among 30 on a daily cycle
zones: [a, b, c]
nodeTypes:
  - {name: large, price: 0.384, allocatable: {cpu: 8, memory: 32Gi}}
daemons:
  - {cpu: 100m, memory: 128Mi}
  - {cpu: 150m, memory: 256Mi}
workloads:
  - name: web
    count: 30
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
  - name: tool
    count: 120
    pattern: static
    peak: [1, 3]
    sizes:
      - {cpu: 100m, memory: 256Mi}
      - {cpu: 250m, memory: 512Mi}
