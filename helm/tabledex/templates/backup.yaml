{{- if .Values.backup.enabled }}
{{- $command := printf "backup --all-tenants --keep %d" (int .Values.backup.keep) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "tabledex.name" . }}-backup
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tabledex.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      {{- /* A run that hangs must not block the next day's. */}}
      activeDeadlineSeconds: 82800
      template:
        metadata:
          labels:
            {{- include "tabledex.releaseLabels" . | nindent 12 }}
            app.kubernetes.io/component: backup
        spec:
          {{- include "tabledex.clientPod" (dict "root" . "name" "backup" "command" $command) | nindent 10 }}
{{- end }}
