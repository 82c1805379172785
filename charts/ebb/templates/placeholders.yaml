{{/* The right to make pods is the right to spend money, so it gets a namespace of its own. */}}

{{- define "ebb.rules.order" }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create, patch, delete]
{{- end }}

{{- define "ebb.policy.placeholders" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs]}
variables:
  - name: pod
    expression: object.spec.template.spec
validations:
  - message: ebb may make Jobs only in ebb-placeholders
    expression: request.namespace == 'ebb-placeholders'
  - message: a placeholder's Job has one pod, makes no other, and ends within a day
    expression: >-
      object.spec.?parallelism.orValue(1) == 1 && object.spec.?completions.orValue(1) == 1 &&
      object.spec.?backoffLimit.orValue(6) == 0 && !has(object.spec.podFailurePolicy) &&
      !has(object.spec.backoffLimitPerIndex) && !object.spec.?suspend.orValue(false) &&
      !has(object.spec.managedBy) && object.spec.?activeDeadlineSeconds.orValue(86401) <= 86400 &&
      variables.pod.restartPolicy == 'Never'
  - message: ebb may only bring a placeholder's deadline forward
    expression: oldObject == null || object.spec.activeDeadlineSeconds <= oldObject.spec.activeDeadlineSeconds
  - message: a placeholder runs nothing but a pause image that its node already has
    expression: >-
      size(variables.pod.containers) == 1 && !has(variables.pod.initContainers) &&
      variables.pod.containers.all(it, it.imagePullPolicy == 'Never' &&
      it.image.matches('^(.*/)?pause(-[a-z0-9]+)?(:[A-Za-z0-9_.-]+)?$') &&
      dyn(it).all(key, key in ['name', 'image', 'imagePullPolicy', 'resources', 'securityContext',
      'terminationMessagePath', 'terminationMessagePolicy']))
  - message: a placeholder has no volume, token or node of its own, and gives way to other pods
    expression: >-
      !has(variables.pod.volumes) && !has(variables.pod.nodeName) && !has(variables.pod.resourceClaims) &&
      !variables.pod.?automountServiceAccountToken.orValue(true) &&
      variables.pod.?priorityClassName.orValue('') == 'ebb-placeholders'
  - message: a placeholder may keep away only other placeholders
    expression: >-
      variables.pod.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).all(term,
      !has(term.namespaces) && !has(term.namespaceSelector))
{{- end }}

{{- if include "ebb.mayOrder" . }}
apiVersion: v1
kind: Namespace
metadata:
  {{- include "ebb.metadata" (list . "ebb-placeholders") | nindent 2 }}
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "ebb.metadata" (list . "ebb-placeholders") | nindent 2 }}
description: Any usual pod preempts ebb's placeholders. Cluster Autoscaler still launches nodes for them.
value: -9
preemptionPolicy: Never
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "ebb.metadata" (list . "ebb-placeholders" "ebb-placeholders") | nindent 2 }}
spec:
  hard:
    pods: "6"
    # A Job stays for six hours if its order came to nothing.
    count/jobs.batch: "30"
{{- if .Values.rbac.create }}
{{- include "ebb.grant" (dict "root" . "name" "kube-ebb-order" "namespace" "ebb-placeholders" "rules" (include "ebb.rules.order" .)) }}
{{- end }}
{{- end }}
