apiVersion: v1
kind: Service
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb" .Release.Namespace) | nindent 2 }}
spec:
  selector:
    {{- include "ebb.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
    {{- if include "ebb.hasWebhook" . }}
    - {name: webhook, port: {{ .Values.webhook.servicePort }}, targetPort: webhook}
    {{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb" .Release.Namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ebb.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.metrics }}
      from: {{ toJson . }}
      {{- end }}
    {{- if include "ebb.hasWebhook" . }}
    {{- if not .Values.networkPolicy.apiServer }}
    {{- fail "networkPolicy.apiServer must say where the API server calls from: an empty list would admit everyone" }}
    {{- end }}
    - ports: [{port: webhook}]
      from: {{ toJson .Values.networkPolicy.apiServer }}
    {{- end }}
  egress:
    # By port alone: the API server may answer at other addresses than it calls from, and some
    # network plugins never match it by an ipBlock.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        {{- range .Values.networkPolicy.apiServerPorts | default (list 443 6443 8443) }}
        - {port: {{ . }}}
        {{- end }}
    {{- with .Values.networkPolicy.apiServer }}
    - to: {{ toJson . }}
    {{- end }}
    {{- if .Values.askPods }}
    - to: {{ .Values.networkPolicy.pods | default (list (dict "namespaceSelector" dict)) | toJson }}
    {{- end }}
    {{- if not .Values.nodeTypes }}
    # For the prices in the metrics of Karpenter and OpenCost.
    - to:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [kube-system, karpenter, opencost]}
          podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [karpenter, opencost]}
      ports: [{port: http-metrics}, {port: 9003}]
    {{- end }}
    {{- range .Values.networkPolicy.extraEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
