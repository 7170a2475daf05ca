{{- if .Values.networkPolicy.enabled }}
{{- range $component := list "controller" "agent" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stoker-{{ $component }}
  namespace: {{ include "stoker.namespace" $ | quote }}
  labels: {{- include "stoker.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: stoker, app.kubernetes.io/component: {{ $component }}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 9400}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- if eq $component "controller" }}
    # No selector can name the API server.
    - ports: [{port: {{ $.Values.webhook.port }}}]
    {{- end }}
  egress:
    - ports:
        {{- range $.Values.networkPolicy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
    # DNS: in some clusters, pods reach the API server by host name.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stoker-imex
  namespace: {{ include "stoker.namespace" . | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
# IMEX daemons do not authenticate each other.
spec:
  podSelector:
    matchLabels: &imex {app.kubernetes.io/name: stoker, app.kubernetes.io/component: imex}
  policyTypes: [Ingress, Egress]
  ingress: [{from: [{podSelector: {matchLabels: *imex}}]}]
  egress: [{to: [{podSelector: {matchLabels: *imex}}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stoker-others
  namespace: {{ include "stoker.namespace" . | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
# The installers and the uninstall hook serve nothing, and an installer may need any repository.
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: stoker}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [controller, agent, imex]}
  policyTypes: [Ingress, Egress]
  egress: [{}]
{{- end }}
