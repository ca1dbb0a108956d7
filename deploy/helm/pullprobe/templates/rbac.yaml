{{- $values := include "pullprobe.values" . | fromJson -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pullprobe
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pullprobe
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pullprobe
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pullprobe
{{ include "pullprobe.subjects" . }}
{{- if $values.config.watch_running_images }}
---
# The agents share out running images through Leases.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pullprobe-leases
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pullprobe-leases
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pullprobe-leases
{{ include "pullprobe.subjects" . }}
{{- end }}
