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
  {{- /* A whole file will do too, as it must for another currency. */}}
  node-types.json: {{ kindIs "map" . | ternary . (dict "version" 1 "nodeTypes" .) | toJson | quote }}
  {{- end }}
  {{- with .Values.webhook.clientCA }}
  client-ca.crt: {{ quote . }}
  {{- end }}
