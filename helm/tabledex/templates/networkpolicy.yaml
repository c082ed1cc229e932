{{- if .Values.networkPolicy.enabled }}
{{- $namespace := list (dict "podSelector" dict) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tabledex.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tabledex.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tabledex.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels:
              {{- include "tabledex.releaseLabels" . | nindent 14 }}
        {{- toYaml (.Values.networkPolicy.clients | default $namespace) | nindent 8 }}
    - ports: [{port: metrics}]
      from:
        {{- toYaml (.Values.networkPolicy.scrapers | default $namespace) | nindent 8 }}
{{- end }}
