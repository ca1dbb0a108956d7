# Rendered from deploy/helm/pullprobe by `make manifest`, for Kubernetes 1.30 and later.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "pullprobe"
  labels:
    app.kubernetes.io/name: pullprobe
    app.kubernetes.io/version: "0.2.0"
    # The only Pod Security level that allows hostPID and hostNetwork.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
---
# GKE admits pods of this class only where a quota covers it. The number limits no cluster.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: pullprobe
  namespace: "pullprobe"
  labels:
    app.kubernetes.io/name: pullprobe
    app.kubernetes.io/version: "0.2.0"
spec:
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pullprobe
  namespace: "pullprobe"
  labels:
    app.kubernetes.io/name: pullprobe
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pullprobe
  namespace: "pullprobe"
  labels:
    app.kubernetes.io/name: pullprobe
    app.kubernetes.io/version: "0.2.0"
data:
  config.toml: |
    credential_providers = false
    depth = "sample"
    images = []
    interval = "5m"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pullprobe
  labels:
    app.kubernetes.io/name: pullprobe
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/name: pullprobe
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pullprobe
subjects:
  - kind: ServiceAccount
    name: pullprobe
    namespace: "pullprobe"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pullprobe
  namespace: "pullprobe"
  labels:
    app.kubernetes.io/name: pullprobe
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pullprobe
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pullprobe
        app.kubernetes.io/version: "0.2.0"
    spec:
      serviceAccountName: pullprobe
      # A pull uses the node's network, not a pod's.
      hostNetwork: true
      dnsPolicy: Default
      # To read containerd's settings, and to find what holds a mount.
      hostPID: true
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: pullprobe
          image: "localhost/pullprobe:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            # Unlike a hostPath, this fits every distribution and pins none of the node's mounts.
            - --host-root=/proc/1/root
            - --metrics-listen=127.0.0.1:9743
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # For commands that are run with `kubectl exec`.
            - name: PULLPROBE_HOST_ROOT
              value: /proc/1/root
          readinessProbe:
            httpGet:
              host: "127.0.0.1"
              port: 9743
              path: /readyz
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              host: "127.0.0.1"
              port: 9743
              path: /healthz
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            limits:
              cpu: 500m
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_PTRACE, DAC_READ_SEARCH]
            seccompProfile:
              type: RuntimeDefault
            # containerd's default profile hides the /proc entries of the node's own processes.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/pullprobe
              readOnly: true
            - name: socket
              mountPath: /run/pullprobe
      volumes:
        - name: config
          configMap:
            name: pullprobe
        # In memory, so that the agent starts on a full disk.
        - name: socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
