{{- $values := include "pullprobe.values" . | fromJson -}}
{{- if $values.createNamespace -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
    # The only Pod Security level that allows hostPID and hostNetwork.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
{{- end }}
