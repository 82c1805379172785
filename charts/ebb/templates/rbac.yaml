{{- define "ebb.rules.read" }}
- apiGroups: [""]
  resources: [namespaces, nodes, pods, replicationcontrollers]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [list, watch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [list, watch]
- apiGroups: [apps.kruise.io]
  resources: [clonesets]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims, nodepools]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list, watch]
{{- if or .Values.consolidate .Values.rebalance .Values.evacuate }}
- apiGroups: [""]
  resources: [services, limitranges, resourcequotas, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses]
  verbs: [list, watch]
- apiGroups: [autoscaling.k8s.io]
  resources: [verticalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [cloud.google.com]
  resources: [computeclasses]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{/* What OwnerReferencesPermissionEnforcement asks of whoever rolls back a surge move. */}}
{{- define "ebb.rules.owners" }}
- apiGroups: [apps]
  resources: [replicasets/finalizers]
  verbs: [update]
{{- if .Values.rbac.deletePods }}
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
{{- end }}
{{- end }}

{{- define "ebb.rules.steer" }}
{{- if not .Values.dryRun }}
{{- include "ebb.rules.owners" . }}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}
{{- if include "ebb.hasWebhook" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [kube-ebb]
  verbs: [get, create, patch, update]
{{- end }}
{{- if not .Values.dryRun }}
{{- /* So that ebb can remove what it registered before an upgrade changed the mode, or land. */}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations{{ if not (include "ebb.hasWebhook" .) }}, validatingwebhookconfigurations{{ end }}]
  resourceNames: [kube-ebb]
  verbs: [get, delete]
{{- end }}
{{- end }}

{{- define "ebb.rules.land" }}
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [kube-ebb]
  verbs: [create, patch, update]
{{- end }}

{{- define "ebb.rules.state" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [kube-ebb]
  verbs: [get, list, watch, create, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [kube-ebb-leader, kube-ebb-drain]
  verbs: [get, create, update]
{{- if and (include "ebb.hasWebhook" .) (not (include "ebb.usesCertManager" .)) }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [kube-ebb-webhook]
  verbs: [get, create, patch, update]
{{- end }}
{{- end }}

{{- define "ebb.rules.taint" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
{{- end }}

{{- define "ebb.rules.evict" }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb" .Release.Namespace) | nindent 2 }}
{{- if .Values.rbac.create }}
{{- $parts := list "read" "steer" }}
{{- if include "ebb.mayChangeNodes" . }}{{ $parts = append $parts "taint" }}{{ end }}
{{- if or (include "ebb.mayEvict" .) (include "ebb.mayEvacuate" .) }}{{ $parts = append $parts "evict" }}{{ end }}
{{- if include "ebb.mayNominate" . }}{{ $parts = append $parts "land" }}{{ end }}
{{- range $part := $parts }}
{{- with include (print "ebb.rules." $part) $ }}
{{- include "ebb.grant" (dict "root" $ "name" (print "kube-ebb-" $part) "rules" .) }}
{{- end }}
{{- end }}
{{- include "ebb.grant" (dict "root" . "name" "kube-ebb-state" "namespace" (include "ebb.stateNamespace" .) "rules" (include "ebb.rules.state" .)) }}
{{- end }}
