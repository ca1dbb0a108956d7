{{- $values := include "pullprobe.values" . | fromJson -}}
{{- /* `helm upgrade --reuse-values` leaves the value unset, which counts as true. */ -}}
{{- if and (hasPrefix "system-" (toString $values.priorityClassName)) (ne (toString $values.priorityQuota) "false") -}}
# GKE admits pods of this class only where a quota covers it. The number limits no cluster.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: pullprobe
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
spec:
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ $values.priorityClassName }}]
{{- end }}
