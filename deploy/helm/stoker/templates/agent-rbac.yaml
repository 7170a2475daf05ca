apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-agent
  labels: {{- include "stoker.labels" . | nindent 4 }}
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
  {{- if include "stoker.confinesAgents" . }}
  # The admission policy limits this to removing its own Node's devices-changing taint.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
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
{{ include "stoker.binding" (dict "root" . "kind" "ClusterRole" "name" "stoker-agent" "account" .Values.agent.serviceAccount.name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stoker-agent
  namespace: {{ include "stoker.namespace" . | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
rules:
  # For spec.monitoring.counters.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
{{ include "stoker.binding" (dict "root" . "kind" "Role" "name" "stoker-agent" "account" .Values.agent.serviceAccount.name "namespace" (include "stoker.namespace" .)) }}
