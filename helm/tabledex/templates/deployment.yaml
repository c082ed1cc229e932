{{- $usesAzure := include "tabledex.usesAzure" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tabledex.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tabledex.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if $usesAzure }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    {{- /* One process at a time can hold the embedded store. */}}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "tabledex.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tabledex.selector" . | nindent 8 }}
        {{- if eq (include "tabledex.identity" .) "workload" }}
        azure.workload.identity/use: "true"
        {{- end }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "tabledex.pod" . | nindent 6 }}
      serviceAccountName: {{ include "tabledex.serviceAccount" . | quote }}
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 10 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tabledex.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: tabledex
          {{- include "tabledex.container" . | nindent 10 }}
          args: [serve]
          env:
            {{- include "tabledex.env" . | trim | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            {{- if $usesAzure }}
            - {name: cache, mountPath: /var/lib/tabledex}
            {{- else }}
            - {name: data, mountPath: /var/lib/tabledex}
            - {name: cache, mountPath: /var/lib/tabledex/cache}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            {{- include "tabledex.secretMounts" . | trim | nindent 12 }}
      volumes:
        {{- if not $usesAzure }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "tabledex.name" .) | quote }}
        {{- end }}
        - name: cache
          emptyDir:
            {{- /* A pod that passes this is evicted, and indexes in use or being merged can pass their limit. */}}
            sizeLimit: {{ add (mul 2 .Values.cache.searchMib) .Values.cache.restoreMib }}Mi
        - {name: tmp, emptyDir: {}}
        {{- include "tabledex.secretVolumes" . | trim | nindent 8 }}
