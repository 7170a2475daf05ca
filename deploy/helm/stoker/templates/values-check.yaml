{{- /* Checks that the schema cannot express. Helm renders in reverse order, so this is first. */}}
{{- range list "policy" "crds" "webhook" "paths" "networkPolicy" "uninstall" }}
{{- if not (get $.Values .) }}
{{- fail (printf "The values lack %s. --reuse-values leaves out what a newer chart adds: use --reset-then-reuse-values." .) }}
{{- end }}
{{- end }}
{{- if eq .Values.controller.serviceAccount.name .Values.agent.serviceAccount.name }}
{{- fail "controller.serviceAccount.name and agent.serviceAccount.name are the same, so every GPU node would have the controller's rights. Give each its own." }}
{{- end }}
{{- /* Values from an earlier release can have crds.stepBack: false, which is ignored. */}}
{{- if .Values.crds.stepBack }}
{{- fail "crds.stepBack has been removed: this release cannot migrate back to v1alpha1. Remove it from your values, or set it to false." }}
{{- end }}
{{- /* APIVersions lists kinds only if Helm has queried a cluster. */}}
{{- $served := .Capabilities.APIVersions }}
{{- if and .Values.policy.create .Release.IsUpgrade ($served.Has "batch/v1/Job") (not ($served.Has "stoker.dev/v1")) }}
{{- fail "policy.create needs stoker.dev/v1, which the new controller has yet to add. Upgrade once with policy.create=false, and then set it." }}
{{- end }}
{{- if and .Values.policy.spec (not .Values.policy.create) }}
{{- fail "policy.spec does nothing unless policy.create is true. Set that, or remove the spec." }}
{{- end }}
{{- if and .Values.webhook.issuerRef (ne .Values.webhook.certificates "CertManager") }}
{{- fail "webhook.issuerRef does nothing unless webhook.certificates is CertManager. Set that, or remove it." }}
{{- end }}
