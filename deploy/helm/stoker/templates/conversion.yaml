{{- $namespace := include "stoker.namespace" . }}
apiVersion: v1
kind: Service
metadata:
  name: stoker-webhook
  namespace: {{ $namespace | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: controller}
  ports:
    # A named port excludes the replicas of a release that has no webhook.
    - {name: webhook, port: {{ .Values.webhook.port }}, targetPort: webhook}
{{- if eq .Values.webhook.certificates "CertManager" }}
{{- if not .Values.webhook.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: stoker-webhook
  namespace: {{ $namespace | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: stoker-webhook
  namespace: {{ $namespace | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  secretName: stoker-webhook
  dnsNames: [{{ printf "stoker-webhook.%s.svc" $namespace | quote }}]
  issuerRef: {{ .Values.webhook.issuerRef | default (dict "kind" "Issuer" "name" "stoker-webhook") | toJson }}
{{- end }}
