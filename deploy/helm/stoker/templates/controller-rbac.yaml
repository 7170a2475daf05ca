{{- $generated := .Files.Get "files/names.yaml" | fromYaml }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-controller
  labels: {{- include "stoker.labels" . | nindent 4 }}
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
  {{- if .Values.crds.manage }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    resourceNames: {{ $generated.crds | toJson }}
    verbs: [get, create, patch]
  {{- end }}
  # For the Pod Security label.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ include "stoker.namespace" . | quote }}]
    verbs: [list, watch{{ if .Values.labelNamespace }}, patch{{ end }}]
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
    resourceNames: {{ $generated.deviceClasses | toJson }}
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
{{ include "stoker.binding" (dict "root" . "kind" "ClusterRole" "name" "stoker-controller" "account" .Values.controller.serviceAccount.name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stoker-controller
  namespace: {{ include "stoker.namespace" . | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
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
  {{- if eq .Values.webhook.certificates "Stoker" }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stoker-webhook]
    verbs: [patch]
  {{- end }}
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
{{ include "stoker.binding" (dict "root" . "kind" "Role" "name" "stoker-controller" "account" .Values.controller.serviceAccount.name "namespace" (include "stoker.namespace" .)) }}
