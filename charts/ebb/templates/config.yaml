{{- if and .Values.webhook.clientNames (not .Values.webhook.clientCA) }}
{{- fail "webhook.clientNames needs webhook.clientCA" }}
{{- end }}
{{- $port := int (include "ebb.webhookPort" .) }}
{{- if and .Values.hostNetwork (include "ebb.hasWebhook" .) (eq $port 10250) }}
{{- fail "with hostNetwork, webhook.port cannot be 10250: the kubelet listens there" }}
{{- end }}
{{- if eq (int .Values.metrics.port) $port }}
{{- fail "metrics.port and webhook.port must differ" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb-config" .Release.Namespace) | nindent 2 }}
data:
  config.yaml: {{ toYaml .Values.config | quote }}
  {{- with .Values.schedulerConfig }}
  scheduler.yaml: {{ toYaml . | quote }}
  {{- end }}
  {{- with .Values.nodeTypes }}
  {{- $file := . }}
  {{- if kindIs "slice" . }}
  {{- $file = dict "version" 1 "nodeTypes" . }}
  {{- else if kindIs "string" . }}
  {{- $file = fromYaml . }}
  {{- end }}
  {{- if not $file.nodeTypes }}
  {{- fail "nodeTypes has no node types. Give it a list, or a file with --set-file nodeTypes=FILE" }}
  {{- end }}
  node-types.json: {{ toJson $file | quote }}
  {{- end }}
  {{- with .Values.webhook.clientCA }}
  client-ca.crt: {{ quote . }}
  {{- end }}
