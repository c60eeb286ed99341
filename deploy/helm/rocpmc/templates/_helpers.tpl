{{- define "rocpmc.selector" -}}
app.kubernetes.io/name: rocpmc
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rocpmc.labels" -}}
{{ include "rocpmc.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "rocpmc.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
{{- end }}

{{/* Keys outside a table come first, and then the user's, which may be of both kinds. */}}
{{- define "rocpmc.config" -}}
{{- if and .Values.metrics.enabled (not .Values.metrics.allowUnauthenticated) (not .Values.tls.secretName) }}
{{- fail "/metrics shows what every pod runs: set tls.secretName, or metrics.allowUnauthenticated=true" }}
{{- end }}
{{- if and .Values.tls.hostPort (not .Values.tls.secretName) }}
{{- fail "tls.hostPort needs tls.secretName" }}
{{- end -}}
version = 1
listen = ["unix:/run/rocpmc/rocpmc.sock"{{ if .Values.tls.hostPort }}, "https://0.0.0.0:9465"{{ end }}]
state_dir = "/var/lib/rocpmc"
{{- with .Values.mock }}
mock = {{ toJson . }}
{{- end }}
{{- if .Values.hostRocmPath }}
rocm_path = "/host/rocm"
{{- end }}
{{ .Values.config }}
{{- if .Values.monitor.enabled }}
{{- if contains "[monitor]" .Values.config }}
{{- fail "config has a [monitor] section, so leave monitor.enabled off" }}
{{- end }}
[monitor]
{{- with .Values.monitor.countFor }}
count_for = {{ toJson . }}
{{- end }}
{{- with .Values.monitor.period }}
period = {{ toJson . }}
{{- end }}
{{- end }}
{{- if .Values.tls.secretName }}
[tls]
certificate = "/etc/rocpmc-tls/tls.crt"
key = "/etc/rocpmc-tls/tls.key"
reader_ca = "/etc/rocpmc-tls/ca.crt"
{{- end }}
{{- if .Values.metrics.enabled }}
[metrics]
listen = "0.0.0.0:{{ int .Values.metrics.port }}"
allow_unauthenticated = {{ .Values.metrics.allowUnauthenticated }}
{{- end }}
{{- end }}
