version: 1
description: Karpenter with spot and on-demand nodes, a fixed group, a mesh, operators, Jobs and volumes
zones: [a, b, c]
nodePool: general
nodeTypes:
- {name: large, price: 0.15, allocatable: {cpu: 7910m, memory: 29Gi}, labels: {karpenter.sh/capacity-type: spot}}
- {name: medium, price: 0.08, allocatable: {cpu: 3920m, memory: 14Gi}, labels: {karpenter.sh/capacity-type: spot}}
- {name: large, price: 0.38, allocatable: {cpu: 7910m, memory: 29Gi}, labels: {karpenter.sh/capacity-type: on-demand}}
- {name: medium, price: 0.19, allocatable: {cpu: 3920m, memory: 14Gi}, labels: {karpenter.sh/capacity-type: on-demand}}
fixedNodes:
- count: 3
  nodeType: {name: system, price: 0.1, allocatable: {cpu: 1930m, memory: 7Gi}, labels: {eks.amazonaws.com/nodegroup: system}}
daemons:
- {cpu: 100m, memory: 128Mi}
- {cpu: 50m, memory: 200Mi}
workloads:
- name: service
  count: 24
  peak: [3, 40]
  sizes: [{cpu: 250m, memory: 512Mi}, {cpu: 500m, memory: 1Gi}, {cpu: 1, memory: 2Gi}]
  spreads: [zone, soft-zone, none]
  sidecar: &proxy {cpu: 100m, memory: 128Mi}
- name: payments
  count: 3
  peak: [4, 16]
  sizes: [{cpu: 500m, memory: 1Gi}]
  spreads: [zone]
  sidecar: *proxy
  nodeSelector: &on-demand {karpenter.sh/capacity-type: on-demand}
- name: tool
  count: 10
  pattern: static
  peak: [1, 2]
  sizes: [{cpu: 100m, memory: 256Mi}, {cpu: 250m, memory: 512Mi}]
  sidecar: *proxy
- name: add-on
  count: 4
  namespace: kube-system
  pattern: static
  peak: [2, 2]
  sizes: [{cpu: 100m, memory: 128Mi}]
- name: queue
  kind: StatefulSet
  count: 2
  peak: [3, 3]
  sizes: [{cpu: 500m, memory: 2Gi}]
  nodeSelector: *on-demand
- name: database
  kind: Operator
  count: 2
  peak: [2, 3]
  sizes: [{cpu: 500m, memory: 2Gi}]
  nodeSelector: *on-demand
- name: import
  kind: Job
  count: 3
  peak: [2, 8]
  sizes: [{cpu: 500m, memory: 1Gi}]
