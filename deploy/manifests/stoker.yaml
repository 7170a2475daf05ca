# Generated from the chart by `make generate`.
---
# Source: stoker/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    pod-security.kubernetes.io/enforce: privileged

---
# Source: stoker/templates/controller-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stoker-controller
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: controller}}

---
# Source: stoker/templates/service-accounts.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "stoker-controller"
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
---
# Source: stoker/templates/service-accounts.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "stoker-agent"
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm

---
# Source: stoker/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-agent
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  - apiGroups: [stoker.dev]
    resources: [gpunodes]
    verbs: [list, watch]
  - apiGroups: [stoker.dev]
    resources: [gpunodes/status]
    verbs: [patch]
  # An agent reports Ready only after its Node has the allocatable GPUs and the labels.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # The admission policy limits this to removing its own Node's devices-changing taint.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # For spec.dra, and the other DRA drivers.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  # For spec.computeDomains.
  - apiGroups: [stoker.dev]
    resources: [computedomains]
    verbs: [list]
  - apiGroups: [stoker.dev]
    resources: [nvlinkcliques]
    verbs: [list, watch]
  - apiGroups: [stoker.dev]
    resources: [computedomainmembers]
    verbs: [list, watch, create, patch, delete]
---
# Source: stoker/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-controller
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  # patch is for the finalizer, and for storage version migration.
  - apiGroups: [stoker.dev]
    resources: [clusterpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [stoker.dev]
    resources: [gpunodes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [stoker.dev]
    resources: [clusterpolicies/status, gpunodes/status, computedomains/status]
    verbs: [patch]
  # With crds.manage false, patch is only for the webhook's address and CA bundle.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusterpolicies.stoker.dev, gpunodes.stoker.dev]
    verbs: [get, list, watch, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    resourceNames: ["clusterpolicies.stoker.dev","gpunodes.stoker.dev","computedomains.stoker.dev","nvlinkcliques.stoker.dev","computedomainmembers.stoker.dev"]
    verbs: [get, create, patch]
  # For the Pod Security label.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["stoker"]
    verbs: [list, watch, patch]
  # patch is for labels and taints.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  # To find and evict the GPU pods of a node that is being drained, or whose memory runs out.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To find the nodes that another GPU stack selects.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  # A pod's Events are in its namespace, and the others in the default namespace.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # For the GPUHealthy condition.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules]
    verbs: [list, watch]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules]
    resourceNames: [stoker]
    verbs: [create, patch, delete]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    resourceNames: [nvidia]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    resourceNames: ["gpu.nvidia.com","mig.nvidia.com","vfio.gpu.nvidia.com","compute-domain-default-channel.nvidia.com","gaudi.intel.com","gpu.intel.com","qat.intel.com"]
    verbs: [create, patch, delete]
  # For ComputeDomains.
  - apiGroups: [stoker.dev]
    resources: [computedomains]
    verbs: [list, watch]
  - apiGroups: [stoker.dev]
    resources: [nvlinkcliques]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [stoker.dev]
    resources: [computedomainmembers]
    verbs: [list, watch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, watch, create, delete]
---
# Source: stoker/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-edit
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [stoker.dev]
    resources: [computedomains]
    verbs: [create, update, patch, delete, deletecollection]
---
# Source: stoker/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-view
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [stoker.dev]
    resources: [computedomains]
    verbs: [get, list, watch]

---
# Source: stoker/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stoker-agent
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stoker-agent
subjects:
  - kind: ServiceAccount
    name: "stoker-agent"
    namespace: "stoker"
---
# Source: stoker/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stoker-controller
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stoker-controller
subjects:
  - kind: ServiceAccount
    name: "stoker-controller"
    namespace: "stoker"
---
# Source: stoker/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stoker-agent
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  # For spec.monitoring.counters.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
# Source: stoker/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stoker-controller
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # OpenShift and some other clusters require delete permission to change ownerReferences.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [stoker-controller]
    verbs: [get, patch, delete]
  # The webhook's certificate.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stoker-webhook]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stoker-webhook]
    verbs: [patch]
  # The Deployment owns the Lease and the Secret.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [stoker-controller]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch, create, patch, delete]
  # The keys of the installer's certificates and repository files.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # To replace an installer that fails because of a setting that has since been corrected,
  # and to label or delete an agent pod that has a successor.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  # To see whether agents run, and why their pods are rejected.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  # For Prometheus.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [stoker-agent, stoker-controller]
    verbs: [create, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors, prometheusrules]
    verbs: [list, watch]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors, prometheusrules]
    resourceNames: [stoker]
    verbs: [create, patch, delete]
---
# Source: stoker/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stoker-agent
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stoker-agent
subjects:
  - kind: ServiceAccount
    name: "stoker-agent"
    namespace: "stoker"

---
# Source: stoker/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stoker-controller
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stoker-controller
subjects:
  - kind: ServiceAccount
    name: "stoker-controller"
    namespace: "stoker"

---
# Source: stoker/templates/conversion.yaml
apiVersion: v1
kind: Service
metadata:
  name: stoker-webhook
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  selector: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: controller}
  ports:
    # A named port excludes the replicas of a release that has no webhook.
    - {name: webhook, port: 10250, targetPort: webhook}

---
# Source: stoker/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stoker-controller
  namespace: "stoker"
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  replicas: 2
  # One old replica stays until a new one is ready. The others are deleted first.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: controller}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stoker
        app.kubernetes.io/instance: "stoker"
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/managed-by: Helm
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: "stoker-controller"
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      priorityClassName: ""
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"effect":"NoSchedule","key":"node-role.kubernetes.io/control-plane","operator":"Exists"},{"effect":"NoSchedule","key":"nvidia.com/gpu","operator":"Exists"},{"effect":"NoSchedule","key":"stoker.dev/degraded","operator":"Exists"},{"effect":"NoSchedule","key":"stoker.dev/gpu-lost","operator":"Exists"},{"effect":"NoSchedule","key":"stoker.dev/not-validated","operator":"Exists"},{"effect":"NoSchedule","key":"stoker.dev/devices-changing","operator":"Exists"}]
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity: {}
      topologySpreadConstraints:
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: controller}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: controller
          command: [python3, -m, stoker.controller]
          image: "stoker.local/stoker:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: STOKER_INSTALLATION
              value: "{\"crds\":{\"manage\":true},\"imagePullPolicy\":\"IfNotPresent\",\"imagePullSecrets\":[],\"labelNamespace\":true,\"logLevel\":\"info\",\"namespace\":\"stoker\",\"paths\":{\"cdiDynamic\":\"\",\"cdiStatic\":\"\",\"kubelet\":\"\"},\"priorityClassName\":\"system-node-critical\",\"resources\":{\"limits\":{\"memory\":\"2Gi\"},\"requests\":{\"cpu\":\"100m\",\"memory\":\"128Mi\"}},\"serviceAccount\":\"stoker-agent\",\"tolerations\":[{\"operator\":\"Exists\"}],\"webhook\":{\"certificates\":\"Stoker\",\"port\":10250}}"
            - name: STOKER_IMAGE
              value: "stoker.local/stoker:0.1.0"
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: STOKER_LEASE_SECONDS
              value: "15"
            - name: STOKER_LOG_LEVEL
              value: "info"
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"20m","memory":"128Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          ports:
            - {name: health, containerPort: 8081}
            - {name: metrics, containerPort: 9400}
            - {name: webhook, containerPort: 10250}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6

---
# Source: stoker/templates/agent-admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stoker-agent
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [stoker.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*/*"]
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourceslices]
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: is-an-agent
      expression: "request.userInfo.username == 'system:serviceaccount:stoker:stoker-agent'"
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: slice
      expression: request.resource.resource == 'resourceslices'
    - name: isNode
      expression: request.resource.resource == 'nodes'
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: this token names no node, and an agent may write only with the token of its pod
    - expression: >-
        variables.node == '' || variables.slice || variables.isNode || (request.?name.orValue('') == variables.node
        && (request.resource.resource == 'computedomainmembers'
        || (request.resource.resource == 'gpunodes' && request.?subResource.orValue('') == 'status')))
      reason: Forbidden
      messageExpression: >-
        'the agent on ' + variables.node + ' may write only the status of its own GPUNode, and its own ComputeDomainMember'
    - expression: >-
        variables.node == '' || !variables.slice || [object, oldObject].all(slice, slice == null
        || (slice.spec.?nodeName.orValue('') == variables.node
        && slice.spec.pool.name == variables.node && slice.spec.driver in ["gpu.nvidia.com","compute-domain.nvidia.com","gaudi.intel.com","gpu.intel.com","qat.intel.com"]))
      reason: Forbidden
      messageExpression: >-
        'the agent on ' + variables.node + ' may write only its own ResourceSlices'
    - expression: >-
        variables.node == '' || !variables.isNode || (request.name == variables.node
        && [dyn(object), dyn(oldObject)].all(node,
        node.metadata.all(key, key == 'managedFields'
        || dyn(object).metadata[?key] == dyn(oldObject).metadata[?key])
        && node.spec.all(key, key == 'taints' || dyn(object).spec[?key] == dyn(oldObject).spec[?key]))
        && dyn(object).spec.?taints.orValue([]) == dyn(oldObject).spec.?taints.orValue([])
        .filter(taint, taint.key != 'stoker.dev/devices-changing'))
      reason: Forbidden
      messageExpression: >-
        'the agent on ' + variables.node + ' may only remove the taint stoker.dev/devices-changing from its own Node'
---
# Source: stoker/templates/agent-admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stoker-agent
  labels:
    app.kubernetes.io/name: stoker
    app.kubernetes.io/instance: "stoker"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
spec:
  policyName: stoker-agent
  validationActions: [Deny]
