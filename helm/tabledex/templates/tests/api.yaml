{{- /* Goes through the Service, TLS and authentication to storage, and changes nothing. */ -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "tabledex.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tabledex.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "tabledex.clientPod" (dict "root" . "name" "test" "command" "tenant list") | nindent 2 }}
