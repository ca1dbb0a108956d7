image:
  repository: localhost/pullprobe
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
config:
  images: []
  interval: 5m
  depth: sample
  credential_providers: false
  full_depth_budget: 0
secretNamespaces: []
detachMounts: false
metrics:
  address: 127.0.0.1
  port: 9742
createNamespace: false
extraArgs: []
extraEnv: []
podAnnotations: {}
podLabels: {}
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    cpu: 500m
    memory: 256Mi
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
seLinuxOptions:
  type: spc_t
