{{- if and (or .Values.land .Values.evacuate) (not (include "ebb.hasWebhook" .)) }}
{{- fail "land and evacuate work through webhooks, and standing mode has none: set mode to admission" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # A further pod might find no node with its ports free.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "ebb.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "ebb.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $sum := include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        {{- merge (dict "checksum/config" $sum) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: kube-ebb
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "ebb.selector" $ | nindent 14 }}
        {{- end }}
      volumes:
        - name: config
          configMap:
            name: kube-ebb-config
        {{- if include "ebb.usesCertManager" . }}
        - name: tls
          secret:
            secretName: kube-ebb-tls
        {{- end }}
      {{- include "ebb.pod" . | nindent 6 }}
          args:
            - run
            - --mode={{ .Values.mode }}
            - --config=/etc/ebb/config/config.yaml
            - --metrics-address=:{{ .Values.metrics.port }}
            - --log-level={{ .Values.logLevel }}
            {{- range list "allWorkloads" "dryRun" "taintEbbingNodes" "shelterNodes" "consolidate" "rebalance" "evacuate" "land" "askPods" }}
            {{- if get $.Values . }}
            - --{{ kebabcase . }}
            {{- end }}
            {{- end }}
            {{- if .Values.nodeTypes }}
            - --node-types=/etc/ebb/config/node-types.json
            {{- end }}
            {{- if .Values.schedulerConfig }}
            - --scheduler-config=/etc/ebb/config/scheduler.yaml
            {{- end }}
            {{- if include "ebb.hasWebhook" . }}
            - --webhook-service={{ .Release.Namespace }}/kube-ebb:{{ .Values.webhook.servicePort }}
            - --webhook-listen=:{{ include "ebb.webhookPort" . }}
            {{- if .Values.webhook.clientCA }}
            - --webhook-client-ca=/etc/ebb/config/client-ca.crt
            {{- end }}
            {{- range .Values.webhook.clientNames }}
            - {{ print "--webhook-client-name=" . | quote }}
            {{- end }}
            {{- end }}
            {{- if include "ebb.usesCertManager" . }}
            - --tls-dir=/etc/ebb/tls
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/ebb/config, readOnly: true}
            {{- if include "ebb.usesCertManager" . }}
            - {name: tls, mountPath: /etc/ebb/tls, readOnly: true}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- if include "ebb.hasWebhook" . }}
            - {name: webhook, containerPort: {{ include "ebb.webhookPort" . }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            {{- /* A replica that is listing again still steers and holds evictions, but gates no pod. */}}
            httpGet: {path: {{ ternary "/readyz" "/readyz?exclude=relist" (and .Values.land (not .Values.evacuate)) | quote }}, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # Calls keep coming until the Service has dropped this pod.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ebb.metadata" (list . "kube-ebb" .Release.Namespace) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "ebb.selector" . | nindent 6 }}
{{- end }}
