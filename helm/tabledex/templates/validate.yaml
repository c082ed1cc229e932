{{- /* Refuses values that are each well formed but cannot work together. */ -}}
{{- $identity := include "tabledex.identity" . }}
{{- with .Values }}
  {{- if and (not (include "tabledex.usesAzure" $)) (or (gt (int .replicas) 1) .autoscaling.enabled) }}
    {{- fail "the embedded store allows one replica: for more, or for autoscaling, set azure.existingSecret or azure.account" }}
  {{- end }}
  {{- if and .azure.existingSecret .azure.account }}
    {{- fail "set only one of azure.existingSecret and azure.account" }}
  {{- end }}
  {{- if and .backup.existingSecret .backup.account }}
    {{- fail "set only one of backup.existingSecret and backup.account" }}
  {{- end }}
  {{- if and (eq $identity "workload") (not .azure.clientId) (not .serviceAccount.existingName) }}
    {{- fail "a workload identity needs azure.clientId, or an annotated serviceAccount.existingName" }}
  {{- end }}
  {{- if and (eq $identity "client-secret") (not (and .azure.clientId .azure.tenantId .azure.clientSecretName)) }}
    {{- fail "a client secret needs azure.clientId, azure.tenantId and azure.clientSecretName" }}
  {{- end }}
  {{- if and (not $identity) .azure.clientId }}
    {{- fail "azure.clientId needs azure.account" }}
  {{- end }}
  {{- if and .auth.oidc.issuer (not (and .auth.enabled .auth.oidc.audience .auth.oidc.roles)) }}
    {{- fail "auth.oidc.issuer needs auth.enabled, auth.oidc.audience and auth.oidc.roles" }}
  {{- end }}
  {{- if and .tls.mutual (not .tls.existingSecret) }}
    {{- fail "tls.mutual needs tls.existingSecret" }}
  {{- end }}
  {{- if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) }}
    {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
  {{- end }}
{{- end }}
