{{- if and .Values.auth.enabled (not .Values.auth.existingSecret) }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "tabledex.keySecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tabledex.name" . }}-keys
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tabledex.labels" . | nindent 4 }}
data:
  keys: {{ dig "data" "keys" (randBytes 32 | b64enc) $installed | quote }}
{{- end }}
