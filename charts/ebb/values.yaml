# A release's chart names the release's image. In a clone, build and push your own: see docs/install.md.
image:
  repository: kube-ebb
  tag: ""  # by default the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# admission marks victims just in time, through a webhook. standing keeps a cost on every pod.
mode: admission
# Steer every workload that has not opted out. Else only those with kube-ebb.io/enabled=true.
allWorkloads: false
# Log the choices, and write to no pod or node.
dryRun: false
# Keep new pods off ebbing nodes with a PreferNoSchedule taint. This changes nodes.
taintEbbingNodes: false
# Keep Cluster Autoscaler from draining a half-empty node that scale-downs are still emptying.
shelterNodes: false
# The two loops that evict. consolidate also orders cheaper nodes, in the namespace ebb-placeholders.
consolidate: false
rebalance: false
# Start a replacement before someone else's eviction, such as kubectl drain's. Needs admission mode.
evacuate: false
# Put each replacement on the node that was planned, through a mutating webhook. Needs admission mode.
land: false
# Ask the pods of workloads with kube-ebb.io/load how busy they are, and take idle ones first.
askPods: false

# The config file's contents: see docs/reference/config.md.
config: {}
# Your KubeSchedulerConfiguration, if it is not the default one. The loops and evacuate read it.
schedulerConfig: {}
# The types of node and their prices: see docs/reference/plan.md. Give the list, or a whole file with
# --set-file nodeTypes=FILE. Only a whole file can name a currency.
nodeTypes: []
# An existing namespace for the ConfigMap, Secret and Leases. By default the release's.
stateNamespace: ""
logLevel: info
extraEnv: []

rbac:
  create: true
  # Each of these is granted when a feature above needs it. true grants it regardless.
  taint: false
  evict: false
  # With the OwnerReferencesPermissionEnforcement admission plugin, as on OpenShift, only those who may
  # delete a pod may detach it. ebb deletes none, and its admission policy refuses that.
  deletePods: false
# ValidatingAdmissionPolicies that confine ebb's writes to its own annotations, surge moves, gates, taints and webhooks.
admissionPolicies: true

webhook:
  # By default 10250, which a private GKE control plane can reach, or 8443 with hostNetwork.
  port: null
  servicePort: 443
  # A PEM authority (use --set-file). With it, only callers with a client certificate that it signed are heard.
  clientCA: ""
  # And of those, only these common names.
  clientNames: []
  # By default ebb makes and rotates its own certificate.
  certManager:
    enabled: false
    issuerRef: {}  # by default a self-signed Issuer

networkPolicy:
  enabled: false
  # Who may call the webhook, such as [{ipBlock: {cidr: 10.0.0.0/28}}]. Required in admission mode.
  apiServer: []
  # Who may read the metrics. Empty means anyone.
  metrics: []
  # ebb may connect to `apiServer`, to DNS, and to these ports at any address.
  apiServerPorts: [443, 6443, 8443]
  # With askPods, also to these pods, such as [{namespaceSelector: {matchLabels: {team: a}}}]. Empty means all.
  pods: []
  # Further egress rules, as for a proxy or a plugin's source.
  extraEgress: []

metrics:
  port: 8080
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Run `ebb cleanup` after an uninstall.
cleanupOnUninstall: true

# Enough for 150,000 pods. A cpu limit would delay the webhook.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 768Mi
# For a control plane that cannot reach pod addresses.
hostNetwork: false
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
