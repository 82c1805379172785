{{/* Names are fixed, because a cluster has one ebb. Helm then refuses a second release. */}}

{{- define "ebb.selector" -}}
app.kubernetes.io/name: kube-ebb
app.kubernetes.io/component: controller
{{- end }}

{{- define "ebb.labels" -}}
app.kubernetes.io/name: kube-ebb
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes a list: the root, a name, and a namespace unless the object has none. */}}
{{- define "ebb.metadata" -}}
name: {{ index . 1 }}
{{- if gt (len .) 2 }}
namespace: {{ index . 2 | quote }}
{{- end }}
labels:
  {{- include "ebb.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "ebb.stateNamespace" -}}
{{ .Values.stateNamespace | default .Release.Namespace }}
{{- end }}

{{- define "ebb.hasWebhook" -}}
{{ if eq .Values.mode "admission" }}yes{{ end }}
{{- end }}

{{/* On the host's network, 10250 is the kubelet's. */}}
{{- define "ebb.webhookPort" -}}
{{ .Values.webhook.port | default (ternary 10250 8443 (not .Values.hostNetwork)) }}
{{- end }}

{{- define "ebb.usesCertManager" -}}
{{ if and (include "ebb.hasWebhook" .) .Values.webhook.certManager.enabled }}yes{{ end }}
{{- end }}

{{- define "ebb.mayEvict" -}}
{{ if or .Values.rbac.evict (and (or .Values.consolidate .Values.rebalance) (not .Values.dryRun)) }}yes{{ end }}
{{- end }}

{{/* Any install lifts the taints of a command that was killed, if a policy confines it to that. */}}
{{- define "ebb.mayChangeNodes" -}}
{{ if or (include "ebb.mayTaint" .) (and .Values.admissionPolicies (not .Values.dryRun)) }}yes{{ end }}
{{- end }}

{{- define "ebb.maySurge" -}}
{{ if and (or .Values.consolidate .Values.rebalance .Values.evacuate) (not .Values.dryRun) }}yes{{ end }}
{{- end }}

{{- define "ebb.mayOrder" -}}
{{ if and .Values.consolidate (not .Values.dryRun) }}yes{{ end }}
{{- end }}

{{- define "ebb.mayEvacuate" -}}
{{ if and .Values.evacuate (not .Values.dryRun) }}yes{{ end }}
{{- end }}

{{- define "ebb.mayNominate" -}}
{{ if and .Values.land (not .Values.dryRun) }}yes{{ end }}
{{- end }}

{{/* An upgrade that turns tainting off keeps the permission, so that ebb can lift what it set. */}}
{{- define "ebb.mayTaint" -}}
{{- if or .Values.rbac.taint (include "ebb.mayEvict" .) (and .Values.taintEbbingNodes (not .Values.dryRun)) -}}
yes
{{- else if lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "kube-ebb-taint" -}}
{{- range (lookup "v1" "Node" "" "").items }}{{ range .spec.taints }}
{{- if hasPrefix "status-taint.cluster-autoscaler.kubernetes.io/ebb-" .key }}yes{{ end }}
{{- end }}{{ end }}
{{- end }}
{{- end }}

{{/* What the controller's pod and the cleanup's have in common. It ends inside the container. */}}
{{- define "ebb.pod" -}}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{- dict $key . | toYaml }}
{{ end }}
{{- end -}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
containers:
  - name: ebb
    {{- with .Values.image }}
    image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
    imagePullPolicy: {{ .pullPolicy }}
    {{- end }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
    resources:
      {{- toYaml .Values.resources | nindent 6 }}
    env:
      - name: EBB_RELEASE_NAMESPACE
        value: {{ .Release.Namespace | quote }}
      {{- with .Values.stateNamespace }}
      - name: EBB_STATE_NAMESPACE
        value: {{ quote . }}
      {{- end }}
      {{- with .Values.extraEnv }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}

{{/* A role and its binding. Takes root, name, rules, and perhaps namespace, account and annotations. */}}
{{- define "ebb.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (not (empty .namespace)) }}
{{- $metadata := include "ebb.metadata" (compact (list .root .name .namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
  {{- with .annotations }}{{ . | nindent 2 }}{{ end }}
rules:
  {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
  {{- with .annotations }}{{ . | nindent 2 }}{{ end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default "kube-ebb" }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
