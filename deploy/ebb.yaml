# Rendered from charts/ebb by `make manifest`. Name your image in it: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-ebb
---
# Source: ebb/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-ebb
  namespace: "kube-ebb"
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-ebb
      app.kubernetes.io/component: controller

---
# Source: ebb/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-ebb
  namespace: "kube-ebb"
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
---
# Source: ebb/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-ebb-config
  namespace: "kube-ebb"
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: "{}"

---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ebb-read
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
rules:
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
---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ebb-steer
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [apps]
    resources: [replicasets/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [kube-ebb]
    verbs: [get, create, patch, update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kube-ebb]
    verbs: [get, delete]
---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ebb-taint
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-ebb-read
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-ebb-read
subjects:
  - kind: ServiceAccount
    name: kube-ebb
    namespace: "kube-ebb"
---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-ebb-steer
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-ebb-steer
subjects:
  - kind: ServiceAccount
    name: kube-ebb
    namespace: "kube-ebb"
---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-ebb-taint
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-ebb-taint
subjects:
  - kind: ServiceAccount
    name: kube-ebb
    namespace: "kube-ebb"
---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-ebb-state
  namespace: "kube-ebb"
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-ebb]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-ebb-leader, kube-ebb-drain]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kube-ebb-webhook]
    verbs: [get, create, patch, update]
---
# Source: ebb/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-ebb-state
  namespace: "kube-ebb"
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-ebb-state
subjects:
  - kind: ServiceAccount
    name: kube-ebb
    namespace: "kube-ebb"

---
# Source: ebb/templates/network.yaml
apiVersion: v1
kind: Service
metadata:
  name: kube-ebb
  namespace: "kube-ebb"
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - {name: webhook, port: 443, targetPort: webhook}

---
# Source: ebb/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-ebb
  namespace: "kube-ebb"
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-ebb
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: kube-ebb
      annotations:
        checksum/config: 2c8ad2357367ab5006599ca5f9d678281cd1d3c03d04a2849b7ad50482a3315e
    spec:
      serviceAccountName: kube-ebb
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kube-ebb
              app.kubernetes.io/component: controller
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kube-ebb
              app.kubernetes.io/component: controller
      volumes:
        - name: config
          configMap:
            name: kube-ebb-config
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ebb
          image: "kube-ebb:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 768Mi
            requests:
              cpu: 100m
              memory: 192Mi
          env:
            - name: EBB_RELEASE_NAMESPACE
              value: "kube-ebb"
          args:
            - run
            - --mode=admission
            - --config=/etc/ebb/config/config.yaml
            - --metrics-address=:8080
            - --log-level=info
            - --webhook-service=kube-ebb/kube-ebb:443
            - --webhook-listen=:10250
          volumeMounts:
            - {name: config, mountPath: /etc/ebb/config, readOnly: true}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: webhook, containerPort: 10250}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: "/readyz?exclude=relist", port: metrics}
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
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-ebb-pods
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-ebb
      expression: request.userInfo.username == 'system:serviceaccount:kube-ebb:kube-ebb'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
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
    - name: gatesAfter
      expression: object.spec.?schedulingGates.orValue([])
    - name: controllersAfter
      expression: object.metadata.?ownerReferences.orValue([]).filter(it, it.?controller.orValue(false))
    - name: othersAfter
      expression: object.metadata.?ownerReferences.orValue([]).filter(it, !it.?controller.orValue(false))
    - name: gatesBefore
      expression: oldObject.spec.?schedulingGates.orValue([])
    - name: controllersBefore
      expression: oldObject.metadata.?ownerReferences.orValue([]).filter(it, it.?controller.orValue(false))
    - name: othersBefore
      expression: oldObject.metadata.?ownerReferences.orValue([]).filter(it, !it.?controller.orValue(false))
    - name: hashLabels
      expression: >-
        {'apps/v1 Deployment': 'pod-template-hash', 'argoproj.io/v1alpha1 Rollout': 'rollouts-pod-template-hash'}
    - name: detaches
      expression: "false"
    - name: rollsBack
      expression: >-
        !(variables.surge in variables.after) &&
        variables.controllersBefore.all(old, old.apiVersion + ' ' + old.kind in variables.hashLabels) &&
        variables.controllersAfter.exists(new, new.apiVersion == 'apps/v1' && new.kind == 'ReplicaSet' &&
        (['"replicaSet":"' + new.name + '"', '"uid":"' + new.uid + '"'].all(part, variables.before[?variables.surge].orValue('').contains(part)) ||
        variables.surge in variables.before && variables.controllersBefore.exists(old,
        variables.hashLabels.exists(kind, kind == old.apiVersion + ' ' + old.kind && new.name == old.name + '-' + object.metadata.?labels[?variables.hashLabels[kind]].orValue('')))))
  validations:
    - message: ebb may change no label or finalizer
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
    - message: ebb may change only its own annotations
      expression: >-
        variables.after.all(key, key in variables.own || variables.before[?key] == variables.after[?key]) &&
        variables.before.all(key, key in variables.own || key in variables.after)
    - message: ebb may change an owner only to roll back a surge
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
        dyn(object.spec).all(key, key == 'schedulingGates' || dyn(oldObject.spec)[?key] == dyn(object.spec)[?key]) &&
        dyn(oldObject.spec).all(key, key == 'schedulingGates' || key in dyn(object.spec))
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
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-ebb-state
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-ebb
      expression: request.userInfo.username == 'system:serviceaccount:kube-ebb:kube-ebb'
  matchConstraints:
    resourceRules:
      - apiGroups: ["", coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps, secrets, leases]
        resourceNames: [kube-ebb, kube-ebb-webhook, kube-ebb-leader, kube-ebb-drain]
  validations:
    - message: ebb may keep state only in its state namespace
      expression: request.namespace == 'kube-ebb'
    - message: ebb's Secret may not be a service account's token
      expression: object.?type.orValue('') != 'kubernetes.io/service-account-token'
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-ebb-nodes
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-ebb
      expression: request.userInfo.username == 'system:serviceaccount:kube-ebb:kube-ebb'
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: own
      expression: "['kube-ebb.io/emptied']"
    - name: prefix
      expression: "'status-taint.cluster-autoscaler.kubernetes.io/ebb-'"
    - name: taintsBefore
      expression: oldObject.spec.?taints.orValue([])
    - name: taintsAfter
      expression: object.spec.?taints.orValue([])
  validations:
    - message: ebb may change no label or finalizer
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
    - message: ebb may change only its own annotations
      expression: >-
        variables.after.all(key, key in variables.own || variables.before[?key] == variables.after[?key]) &&
        variables.before.all(key, key in variables.own || key in variables.after)
    - message: ebb may change no owner
      expression: object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    - message: ebb may change nothing in a node's spec but its own taints
      expression: >-
        object.spec.?unschedulable == oldObject.spec.?unschedulable &&
        object.spec.?providerID == oldObject.spec.?providerID &&
        object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
        variables.taintsAfter.filter(it, !it.key.startsWith(variables.prefix)) ==
        variables.taintsBefore.filter(it, !it.key.startsWith(variables.prefix))
    - message: ebb may not set a taint with this effect
      expression: >-
        variables.taintsAfter.all(it, it in variables.taintsBefore)
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-ebb-webhook
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-ebb
      expression: request.userInfo.username == 'system:serviceaccount:kube-ebb:kube-ebb'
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
        hook.clientConfig.service.name == 'kube-ebb' && dyn(hook.clientConfig.service)['namespace'] == 'kube-ebb')
    - message: ebb's validating webhooks may hear only of ReplicaSets
      expression: >-
        variables.mutates || variables.hooks.all(hook, hook.?rules.orValue([]).all(rule,
        rule.apiGroups == ['apps'] && rule.resources.all(it, it in ['replicasets', 'replicasets/scale'])))
    - message: ebb may register a mutating webhook only with land
      expression: "!variables.mutates"
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-ebb-pods
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: kube-ebb-pods
  validationActions: [Deny]
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-ebb-state
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: kube-ebb-state
  validationActions: [Deny]
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-ebb-nodes
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: kube-ebb-nodes
  validationActions: [Deny]
---
# Source: ebb/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-ebb-webhook
  labels:
    app.kubernetes.io/name: kube-ebb
    app.kubernetes.io/instance: "ebb"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: kube-ebb-webhook
  validationActions: [Deny]
