{{- if .Values.policy.create }}
apiVersion: stoker.dev/v1
kind: ClusterPolicy
metadata:
  name: {{ .Values.policy.name | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
  annotations:
    # Without the controller, the finalizer would block deletion. The uninstall hook deletes it first.
    helm.sh/resource-policy: keep
    # Sync after the controller, which may install the CRD.
    argocd.argoproj.io/sync-wave: "1"
    argocd.argoproj.io/sync-options: SkipDryRunOnMissingResource=true
spec: {{ toJson .Values.policy.spec }}
{{- end }}
