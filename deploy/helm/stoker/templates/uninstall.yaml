{{- /*
kubectl would apply a hook as an ordinary object, and so run it. APIVersions lists kinds only if
Helm has queried a cluster, so `helm template` renders none of this.
*/}}
{{- if and .Values.uninstall.cleanUp (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- $namespace := include "stoker.namespace" . }}
{{- $hookAnnotations := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $binding := dict "root" . "name" "stoker-uninstall" "account" .Values.controller.serviceAccount.name "annotations" $hookAnnotations }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoker-uninstall
  labels: {{- include "stoker.labels" . | nindent 4 }}
  annotations: {{ toJson $hookAnnotations }}
rules:
  - apiGroups: [stoker.dev]
    resources: [clusterpolicies]
    verbs: [delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ (.Files.Get "files/names.yaml" | fromYaml).crds | toJson }}
    verbs: [delete]
---
{{ include "stoker.binding" (set $binding "kind" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stoker-uninstall
  namespace: {{ $namespace | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
  annotations: {{ toJson $hookAnnotations }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [stoker-controller]
    verbs: [patch]
---
{{ include "stoker.binding" (merge (dict "kind" "Role" "namespace" $namespace) $binding) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: stoker-uninstall
  namespace: {{ $namespace | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  # Helm does not delete a failed hook, not even in a rollback.
  ttlSecondsAfterFinished: 3600
  # Exit code 3 means that the removal is blocked. A retry would only repeat the wait.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [3]}
  template:
    metadata:
      labels: {{- include "stoker.labels" . | nindent 8 }}
        app.kubernetes.io/component: uninstall
    spec:
      {{- include "stoker.pod" . | nindent 6 }}
      affinity: {{ toJson (pick .Values.controller.affinity "nodeAffinity") }}
      restartPolicy: Never
      containers:
        - name: uninstall
          command: [python3, -m, stoker.controller.uninstall, {{ .Values.uninstall.timeoutSeconds | quote }}]
          {{- include "stoker.container" . | nindent 10 }}
{{- end }}
