{{- if include "ebb.usesCertManager" . }}
{{- $issuer := .Values.webhook.certManager.issuerRef }}
{{- if not $issuer }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb" .Release.Namespace) | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb" .Release.Namespace) | nindent 2 }}
spec:
  secretName: kube-ebb-tls
  commonName: kube-ebb
  dnsNames: [kube-ebb.{{ .Release.Namespace }}.svc]
  issuerRef: {{ $issuer | default (dict "kind" "Issuer" "name" "kube-ebb") | toJson }}
{{- end }}
