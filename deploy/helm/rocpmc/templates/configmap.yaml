apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rocpmc.labels" . | nindent 4 }}
data:
  rocpmc.toml: | {{- include "rocpmc.config" . | nindent 4 }}
  has-driver.sh: | {{- .Files.Get "has-driver.sh" | nindent 4 }}
