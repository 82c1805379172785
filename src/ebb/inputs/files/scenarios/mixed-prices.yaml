version: 1
description: The daily cycle on four node types whose prices do not follow their sizes
zones: [a, b, c]
nodeTypes:
  - {name: small, price: 0.13, allocatable: {cpu: 2, memory: 8Gi}}
  - {name: medium, price: 0.21, allocatable: {cpu: 4, memory: 16Gi}}
  - {name: compute, price: 0.34, allocatable: {cpu: 8, memory: 16Gi}}
  - {name: xlarge, price: 0.66, allocatable: {cpu: 16, memory: 64Gi}}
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
