version: 1
description: The daily cycle on nodes of 4, 8 and 16 cpus
zones: [a, b, c]
nodeTypes:
  - {name: medium, price: 0.192, allocatable: {cpu: 4, memory: 16Gi}}
  - {name: large, price: 0.384, allocatable: {cpu: 8, memory: 32Gi}}
  - {name: xlarge, price: 0.768, allocatable: {cpu: 16, memory: 64Gi}}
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
