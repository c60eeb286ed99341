{{- if and .Values.metrics.enabled .Values.metrics.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rocpmc.labels" . | nindent 4 }}
    {{- with .Values.metrics.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The rules expect the scrape job to be called rocpmc.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "rocpmc.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.metrics.podMonitor.interval | quote }}
      # On the series of a job, namespace, pod and container are the job's, and not the daemon's.
      honorLabels: true
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance }
      {{- if not .Values.metrics.allowUnauthenticated }}
      scheme: https
      tlsConfig: {{ toJson .Values.metrics.podMonitor.tlsConfig }}
      {{- end }}
{{- end }}
