version: 1
description: 24 workloads of about 200 pods at their peak. The benchmark brings the node types
zones: [a, b, c]
nodeTypes:
  - {name: medium, price: 0.192, allocatable: {cpu: 4100m, memory: 16Gi, pods: 110}}
daemons:
  - {cpu: 100m, memory: 128Mi}
  - {cpu: 150m, memory: 256Mi}
workloads:
  - name: web
    count: 24
    peak: [4, 15]
    trough: [0.25, 0.45]
    spreads: [zone, zone, soft-zone, none]
    sizes:
      - {cpu: 250m, memory: 512Mi}
      - {cpu: 250m, memory: 1Gi}
      - {cpu: 500m, memory: 1Gi}
      - {cpu: 500m, memory: 2Gi}
      - {cpu: 1, memory: 3Gi}
