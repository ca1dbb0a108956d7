{{- $values := include "pullprobe.values" . | fromJson -}}
{{- $monitoring := $values.monitoring -}}
{{- $labels := merge (dict) (include "pullprobe.labels" . | fromYaml) ($monitoring.labels | default dict) -}}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pullprobe
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "pullprobe.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      # The alerts and the dashboard name a node by `instance`.
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
{{- end }}
{{- if $monitoring.prometheusRule }}
{{- $rules := .Files.Get "files/alerts.yaml" }}
{{- with $monitoring.docsUrl }}
{{- $rules = replace " docs/" (printf " %s/" (trimSuffix "/" .)) $rules }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pullprobe
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- trim $rules | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pullprobe-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  pullprobe.json: |
    {{- .Files.Get "files/pullprobe.json" | trim | nindent 4 }}
{{- end }}
