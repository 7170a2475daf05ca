{{/* The pod fields shared by the controller and the uninstall hook. */}}
{{- define "stoker.pod" -}}
serviceAccountName: {{ .Values.controller.serviceAccount.name | quote }}
enableServiceLinks: false
terminationGracePeriodSeconds: 10
priorityClassName: {{ .Values.controller.priorityClassName | quote }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.controller.nodeSelector }}
{{- /* The controller removes this taint, so it must never keep the controller off a node. */}}
{{- $own := dict "key" "stoker.dev/devices-changing" "operator" "Exists" "effect" "NoSchedule" }}
tolerations: {{ append (default list .Values.controller.tolerations) $own | toJson }}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{- define "stoker.container" -}}
{{- $installation := dict
  "namespace" (include "stoker.namespace" .)
  "imagePullPolicy" .Values.image.pullPolicy
  "imagePullSecrets" .Values.imagePullSecrets
  "logLevel" .Values.logLevel
  "serviceAccount" .Values.agent.serviceAccount.name
  "priorityClassName" .Values.agent.priorityClassName
  "resources" .Values.agent.resources
  "tolerations" .Values.agent.tolerations
  "labelNamespace" .Values.labelNamespace
  "crds" (pick .Values.crds "manage")
  "webhook" (omit .Values.webhook "issuerRef")
  "paths" .Values.paths
-}}
image: {{ include "stoker.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: STOKER_INSTALLATION
    value: {{ toJson $installation | quote }}
  - name: STOKER_IMAGE
    value: {{ include "stoker.image" . | quote }}
  - name: POD_NAME
    valueFrom:
      fieldRef: {fieldPath: metadata.name}
  - name: POD_NAMESPACE
    valueFrom:
      fieldRef: {fieldPath: metadata.namespace}
  - name: STOKER_LEASE_SECONDS
    value: {{ .Values.controller.leaseSeconds | quote }}
  - name: STOKER_LOG_LEVEL
    value: {{ .Values.logLevel | quote }}
  - name: NVIDIA_VISIBLE_DEVICES
    value: void
resources: {{ toJson .Values.controller.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
