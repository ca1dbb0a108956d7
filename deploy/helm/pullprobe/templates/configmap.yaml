{{- $values := include "pullprobe.values" . | fromJson -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: pullprobe
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
data:
  config.toml: |
    {{- /* These values read the same in JSON, and toToml would write integers as floats. */}}
    {{- range $key, $value := $values.config }}
    {{ $key }} = {{ toJson $value }}
    {{- end }}
