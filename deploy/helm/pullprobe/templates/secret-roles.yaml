{{- $values := include "pullprobe.values" . | fromJson -}}
{{- range $namespace, $names := $values.allowedSecrets }}
{{- /* A rule with no resourceNames would cover every secret. */}}
{{- with compact $names | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pullprobe-allowed-secrets
  namespace: {{ quote $namespace }}
  labels:
    {{- include "pullprobe.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pullprobe-allowed-secrets
  namespace: {{ quote $namespace }}
  labels:
    {{- include "pullprobe.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pullprobe-allowed-secrets
{{ include "pullprobe.subjects" $ }}
{{- end }}
{{- end }}
{{- with include "pullprobe.openNamespaces" $values | fromJsonArray }}
---
# For secretNamespaces: every secret of each namespace in which it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pullprobe-secrets
  labels:
    {{- include "pullprobe.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
{{- range . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pullprobe-secrets
  namespace: {{ quote . }}
  labels:
    {{- include "pullprobe.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pullprobe-secrets
{{ include "pullprobe.subjects" $ }}
{{- end }}
{{- end }}
