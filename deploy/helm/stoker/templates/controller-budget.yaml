{{- /* With one replica, a budget could only block a drain. */}}
{{- if and .Values.controller.disruptionBudget (gt (int .Values.controller.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stoker-controller
  namespace: {{ include "stoker.namespace" . | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {{ include "stoker.controllerSelector" . }}
{{- end }}
