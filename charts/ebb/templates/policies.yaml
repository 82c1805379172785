{{/* RBAC grants a whole object. These narrow that to the fields that are ebb's. */}}

{{- define "ebb.policy.sameOwners" }}
- message: ebb may change no owner
  expression: object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
{{- end }}

{{/* Takes a list: spec or status, and the one field of it that may differ. */}}
{{- define "ebb.policy.sameBut" -}}
{{- $after := print "dyn(object." (first .) ")" }}
{{- $before := print "dyn(oldObject." (first .) ")" -}}
{{ $after }}.all(key, key == '{{ last . }}' || {{ $before }}[?key] == {{ $after }}[?key]) &&
{{ $before }}.all(key, key == '{{ last . }}' || key in {{ $after }})
{{- end }}

{{- define "ebb.policy.unchanged" }}
- message: ebb may change no label or finalizer
  expression: >-
    object.metadata.?labels == oldObject.metadata.?labels &&
    object.metadata.?finalizers == oldObject.metadata.?finalizers
- message: ebb may change only its own annotations
  expression: >-
    variables.after.all(key, key in variables.own || variables.before[?key] == variables.after[?key]) &&
    variables.before.all(key, key in variables.own || key in variables.after)
{{- end }}

{{- define "ebb.policy.annotations" }}
- name: before
  expression: oldObject.metadata.?annotations.orValue({})
- name: after
  expression: object.metadata.?annotations.orValue({})
{{- end }}

{{/* Takes a list: before or after, and an owner reference. CEL cannot parse the annotation's JSON. */}}
{{- define "ebb.policy.surgeNames" -}}
['"replicaSet":"' + {{ last . }}.name + '"', '"uid":"' + {{ last . }}.uid + '"'].all(part, variables.{{ first . }}[?variables.surge].orValue('').contains(part))
{{- end }}

{{/* Takes a list of two owner references: a Deployment's or a Rollout's, and its ReplicaSet's. */}}
{{- define "ebb.policy.makes" -}}
variables.hashLabels.exists(kind, kind == {{ first . }}.apiVersion + ' ' + {{ first . }}.kind && {{ last . }}.name == {{ first . }}.name + '-' + object.metadata.?labels[?variables.hashLabels[kind]].orValue(''))
{{- end }}

{{- define "ebb.policy.pods" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
variables:
  {{- include "ebb.policy.annotations" . | trim | nindent 2 }}
  - name: cost
    expression: "'controller.kubernetes.io/pod-deletion-cost'"
  - name: optOut
    expression: "'cluster-autoscaler.kubernetes.io/safe-to-evict'"
  - name: shelter
    expression: "'kube-ebb.io/sheltered-until'"
  - name: surge
    expression: "'kube-ebb.io/loan'"
  - name: surgeMarks
    expression: "['karpenter.sh/do-not-disrupt', 'kubernetes.io/config.source']"
  - name: own
    expression: >-
      [variables.cost, 'kube-ebb.io/managed-cost', 'kube-ebb.io/victim-until', variables.optOut, variables.shelter,
      variables.surge, 'kube-ebb.io/landing', 'kube-ebb.io/failed-moves', 'kube-ebb.io/held',
      'kube-ebb.io/evicting'] + variables.surgeMarks
  {{- range $when, $object := dict "Before" "oldObject" "After" "object" }}
  - name: gates{{ $when }}
    expression: {{ $object }}.spec.?schedulingGates.orValue([])
  - name: controllers{{ $when }}
    expression: {{ $object }}.metadata.?ownerReferences.orValue([]).filter(it, it.?controller.orValue(false))
  - name: others{{ $when }}
    expression: {{ $object }}.metadata.?ownerReferences.orValue([]).filter(it, !it.?controller.orValue(false))
  {{- end }}
  {{- /* A policy cannot read the ReplicaSet, but its owner names it after itself and the hash. */}}
  - name: hashLabels
    expression: >-
      {'apps/v1 Deployment': 'pod-template-hash', 'argoproj.io/v1alpha1 Rollout': 'rollouts-pod-template-hash'}
  - name: detaches
    {{- if include "ebb.maySurge" . }}
    expression: >-
      variables.controllersBefore.exists(old, old.apiVersion == 'apps/v1' && old.kind == 'ReplicaSet' &&
      {{ include "ebb.policy.surgeNames" (list "after" "old") }} &&
      variables.controllersAfter.exists(new, {{ include "ebb.policy.makes" (list "new" "old") }}))
    {{- else }}
    expression: "false"
    {{- end }}
  - name: rollsBack
    expression: >-
      !(variables.surge in variables.after) &&
      variables.controllersBefore.all(old, old.apiVersion + ' ' + old.kind in variables.hashLabels) &&
      variables.controllersAfter.exists(new, new.apiVersion == 'apps/v1' && new.kind == 'ReplicaSet' &&
      ({{ include "ebb.policy.surgeNames" (list "before" "new") }} ||
      variables.surge in variables.before && variables.controllersBefore.exists(old,
      {{ include "ebb.policy.makes" (list "old" "new") }})))
validations:
  {{- include "ebb.policy.unchanged" . | trim | nindent 2 }}
  - message: ebb may change an owner only {{ if include "ebb.maySurge" . }}to detach a pod from its ReplicaSet, or {{ end }}to roll back a surge
    expression: >-
      variables.othersBefore == variables.othersAfter &&
      (variables.controllersBefore == variables.controllersAfter || variables.detaches || variables.rollsBack)
  - message: ebb may record a surge only as it detaches the pod
    expression: >-
      !(variables.surge in variables.after) ||
      variables.before[?variables.surge] == variables.after[?variables.surge] || variables.detaches
  - message: ebb may mark a pod for an autoscaler only for the time of its surge
    expression: >-
      variables.surgeMarks.all(key, variables.before[?key] == variables.after[?key] ||
      (key in variables.before ? !(key in variables.after) && !(variables.surge in variables.after) &&
      variables.before[?variables.surge].orValue('').contains('"' + key + '":"' + variables.before[key] + '"') :
      variables.detaches && variables.after[key].matches('^([0-9]+s|kube-ebb)$')))
  - message: ebb may change nothing in a pod's spec but lift its own gate
    expression: >-
      object.spec == oldObject.spec ||
      variables.gatesAfter == variables.gatesBefore.filter(it, it.name != 'kube-ebb.io/landing') &&
      {{- include "ebb.policy.sameBut" (list "spec" "schedulingGates") | nindent 6 }}
  - message: ebb may not change a deletion cost that someone else set
    expression: >-
      !(variables.cost in variables.before) ||
      variables.before[?variables.cost] == variables.before[?'kube-ebb.io/managed-cost'] ||
      variables.before[?variables.cost] == variables.after[?variables.cost]
  - message: ebb may change safe-to-evict only for a shelter of its own
    expression: >-
      variables.before[?variables.optOut] == variables.after[?variables.optOut] &&
      (variables.shelter in variables.before || !(variables.shelter in variables.after)) ||
      variables.shelter in variables.before && !(variables.optOut in variables.after) &&
      variables.before[?variables.optOut].orValue('') == 'false'
      {{- if .Values.shelterNodes }} ||
      variables.shelter in variables.after && !(variables.optOut in variables.before) &&
      variables.after[?variables.optOut].orValue('') == 'false'
      {{- end }}
{{- end }}

{{/* A write to the status can change labels and annotations too. */}}
{{- define "ebb.policy.pod-status" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
variables:
  {{- include "ebb.policy.annotations" . | trim | nindent 2 }}
  - name: own
    expression: "[]"
validations:
  {{- include "ebb.policy.unchanged" . | trim | nindent 2 }}
  {{- include "ebb.policy.sameOwners" . | trim | nindent 2 }}
  - message: ebb may nominate a node only for a pod that it has gated
    expression: >-
      oldObject.spec.?schedulingGates.orValue([]).exists(it, it.name == 'kube-ebb.io/landing') ||
      !has(oldObject.spec.nodeName) && !has(object.status.nominatedNodeName)
  - message: ebb may change nothing in a pod's status but the nominated node
    expression: >-
      {{- include "ebb.policy.sameBut" (list "status" "nominatedNodeName") | nindent 6 }}
{{- end }}

{{- define "ebb.policy.pod-deletion" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
validations:
  - message: ebb may delete no pod
    expression: "false"
{{- end }}

{{- define "ebb.policy.nodes" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
variables:
  {{- include "ebb.policy.annotations" . | trim | nindent 2 }}
  - name: own
    expression: "['kube-ebb.io/emptied']"
  - name: prefix
    expression: "'status-taint.cluster-autoscaler.kubernetes.io/ebb-'"
  - name: taintsBefore
    expression: oldObject.spec.?taints.orValue([])
  - name: taintsAfter
    expression: object.spec.?taints.orValue([])
validations:
  {{- include "ebb.policy.unchanged" . | trim | nindent 2 }}
  {{- include "ebb.policy.sameOwners" . | trim | nindent 2 }}
  - message: ebb may change nothing in a node's spec but its own taints
    expression: >-
      object.spec.?unschedulable == oldObject.spec.?unschedulable &&
      object.spec.?providerID == oldObject.spec.?providerID &&
      object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
      variables.taintsAfter.filter(it, !it.key.startsWith(variables.prefix)) ==
      variables.taintsBefore.filter(it, !it.key.startsWith(variables.prefix))
  - message: ebb may not set a taint with this effect
    expression: >-
      variables.taintsAfter.all(it, it in variables.taintsBefore
      {{- if include "ebb.mayTaint" . }} || it.effect == 'PreferNoSchedule'{{ end }}
      {{- if include "ebb.mayEvict" . }} || it.effect == 'NoSchedule'{{ end }})
{{- end }}

{{- define "ebb.policy.webhook" }}
matchConstraints:
  resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
variables:
  - name: hooks
    expression: object.?webhooks.orValue([])
  - name: mutates
    expression: request.resource.resource == 'mutatingwebhookconfigurations'
validations:
  - message: ebb's webhooks must fail open, and call its own Service
    expression: >-
      variables.hooks.all(hook, hook.failurePolicy == 'Ignore' && has(hook.clientConfig.service) &&
      hook.clientConfig.service.name == 'kube-ebb' && dyn(hook.clientConfig.service)['namespace'] == '{{ .Release.Namespace }}')
  - message: ebb's validating webhooks may hear only of ReplicaSets{{ if .Values.evacuate }} and evictions{{ end }}
    expression: >-
      variables.mutates || variables.hooks.all(hook, hook.?rules.orValue([]).all(rule,
      {{- if .Values.evacuate }}
      rule.apiGroups == [''] && rule.resources == ['pods/eviction'] ||
      {{- end }}
      rule.apiGroups == ['apps'] && rule.resources.all(it, it in ['replicasets', 'replicasets/scale'])))
  {{- if include "ebb.mayNominate" . }}
  - message: ebb's mutating webhook may hear only of new pods
    expression: >-
      !variables.mutates || variables.hooks.all(hook, hook.?rules.orValue([]).all(rule,
      rule.apiGroups == [''] && rule.resources == ['pods'] && rule.operations == ['CREATE']))
  {{- else }}
  - message: ebb may register a mutating webhook only with land
    expression: "!variables.mutates"
  {{- end }}
{{- end }}

{{/*
kubectl apply deletes no role. When the state namespace changes, this stops the old leader from
renewing its Lease, so that it does not lead beside the new one.
*/}}
{{- define "ebb.policy.state" }}
matchConstraints:
  resourceRules:
    - apiGroups: ["", coordination.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [configmaps, secrets, leases]
      resourceNames: [kube-ebb, kube-ebb-webhook, kube-ebb-leader, kube-ebb-drain]
validations:
  - message: ebb may keep state only in its state namespace
    expression: request.namespace == '{{ include "ebb.stateNamespace" . }}'
  - message: ebb's Secret may not be a service account's token
    expression: object.?type.orValue('') != 'kubernetes.io/service-account-token'
{{- end }}

{{- if .Values.admissionPolicies }}
{{- $kinds := list "pods" "state" }}
{{- if include "ebb.mayNominate" . }}{{ $kinds = append $kinds "pod-status" }}{{ end }}
{{- if .Values.rbac.deletePods }}{{ $kinds = append $kinds "pod-deletion" }}{{ end }}
{{- if include "ebb.mayChangeNodes" . }}{{ $kinds = append $kinds "nodes" }}{{ end }}
{{- if include "ebb.hasWebhook" . }}{{ $kinds = append $kinds "webhook" }}{{ end }}
{{- if include "ebb.mayOrder" . }}{{ $kinds = append $kinds "placeholders" }}{{ end }}
{{- range $kind := $kinds }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "ebb.metadata" (list $ (print "kube-ebb-" $kind)) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-ebb
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:kube-ebb'
  {{- include (print "ebb.policy." $kind) $ | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "ebb.metadata" (list $ (print "kube-ebb-" $kind)) | nindent 2 }}
spec:
  policyName: kube-ebb-{{ $kind }}
  validationActions: [Deny]
{{- end }}
{{- end }}
