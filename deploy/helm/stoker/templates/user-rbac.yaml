{{- /* Users who can create pods in a namespace can also create ComputeDomains in it. */}}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-{{ $role }}
  labels: {{- include "stoker.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [stoker.dev]
    resources: [computedomains]
    verbs: [{{ $verbs }}]
{{- end }}
