{{/* Names are fixed: a node runs one agent, and `pullprobe cluster` finds it by this label. */}}
{{- define "pullprobe.selector" -}}
app.kubernetes.io/name: pullprobe
{{- end }}

{{- define "pullprobe.labels" -}}
{{ include "pullprobe.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "pullprobe.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: pullprobe
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/*
The values as JSON, which every template reads in place of .Values. A null counts as unset, and
what the agent cannot start without then has its default. `helm upgrade --reuse-values` brings back
saved nulls, and leaves out every value that the earlier chart lacked.
*/}}
{{- define "pullprobe.values" -}}
{{- $values := toJson .Values | fromJson -}}
{{- include "pullprobe.dropNulls" $values -}}
{{- $needed := dict
  "image" (dict "repository" "localhost/pullprobe" "pullPolicy" "IfNotPresent")
  "metrics" (dict "address" "127.0.0.1" "port" 9743)
  "config" (dict)
  "monitoring" (dict) -}}
{{- range $name, $defaults := $needed -}}
{{- $_ := set $values $name (merge (get $values $name | default dict) $defaults) -}}
{{- end -}}
{{- /* `--set 'config.images={}'` gives one empty name. */ -}}
{{- $_ := set $values.config "images" (compact ($values.config.images | default list)) -}}
{{- toJson $values -}}
{{- end }}

{{/* Removes the nulls from a map, at every depth. */}}
{{- define "pullprobe.dropNulls" -}}
{{- range $key, $value := . -}}
{{- if kindIs "invalid" $value -}}
{{- $_ := unset $ $key -}}
{{- else if kindIs "map" $value -}}
{{- include "pullprobe.dropNulls" $value -}}
{{- else if kindIs "slice" $value -}}
{{- $items := list -}}
{{- range $item := $value -}}
{{- if kindIs "map" $item }}{{ include "pullprobe.dropNulls" $item }}{{ end -}}
{{- if not (kindIs "invalid" $item) }}{{ $items = append $items $item }}{{ end -}}
{{- end -}}
{{- $_ := set $ $key $items -}}
{{- end -}}
{{- end -}}
{{- end }}

{{/* The namespaces of secretNamespaces that allowedSecrets does not narrow, as JSON. */}}
{{- define "pullprobe.openNamespaces" -}}
{{- $open := compact (.secretNamespaces | default list) -}}
{{- range $namespace, $_ := .allowedSecrets }}{{ $open = without $open $namespace }}{{ end -}}
{{- toJson $open -}}
{{- end }}
