apiVersion: apps/v1
kind: Deployment
metadata:
  name: stoker-controller
  namespace: {{ include "stoker.namespace" . | quote }}
  labels: {{- include "stoker.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  # One old replica stays until a new one is ready. The others are deleted first.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: {{ gt (int .Values.controller.replicas) 1 | ternary 1 0 }}
  selector: {{ include "stoker.controllerSelector" . }}
  template:
    metadata:
      labels: {{- include "stoker.labels" . | nindent 8 }}
        app.kubernetes.io/component: controller
    spec:
      {{- include "stoker.pod" . | nindent 6 }}
      affinity: {{ toJson .Values.controller.affinity }}
      topologySpreadConstraints:
        {{- range .Values.controller.spreadOver }}
        - topologyKey: {{ . | quote }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {{ include "stoker.controllerSelector" $ }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - name: controller
          command: [python3, -m, stoker.controller]
          {{- include "stoker.container" . | nindent 10 }}
          ports:
            - {name: health, containerPort: 8081}
            - {name: metrics, containerPort: 9400}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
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
