{{- $values := include "pullprobe.values" . | fromJson -}}
{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
{{- $annotations := $values.podAnnotations | default dict -}}
{{- if not $hasAppArmorField -}}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/pullprobe" "unconfined" -}}
{{- end -}}
{{- $runsProviders := or $values.config.credential_providers (has "--credential-providers" ($values.extraArgs | default list)) -}}
{{- $address := $values.metrics.address -}}
{{- if $values.monitoring.podMonitor -}}
{{- $address = ternary "::" "0.0.0.0" (contains ":" $address) -}}
{{- end -}}
{{- $isLoopback := has $address (list "127.0.0.1" "::1") -}}
{{- $listen := printf (ternary "[%s]:%v" "%s:%v" (contains ":" $address)) $address $values.metrics.port -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pullprobe
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pullprobe.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "pullprobe.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "pullprobe.labels" . | nindent 8 }}
        {{- with $values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: pullprobe
      # A pull uses the node's network, not a pod's.
      hostNetwork: true
      dnsPolicy: Default
      # To read containerd's settings, and to find what holds a mount.
      hostPID: true
      enableServiceLinks: false
      {{- with $values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: pullprobe
          image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - agent
            # Unlike a hostPath, this fits every distribution and pins none of the node's mounts.
            - --host-root=/proc/1/root
            - --metrics-listen={{ $listen }}
            {{- if eq (toString $values.logFormat) "json" }}
            - --log-format=json
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # For commands that are run with `kubectl exec`.
            - name: PULLPROBE_HOST_ROOT
              value: /proc/1/root
            {{- if $values.config.watch_running_images }}
            # The pod owns its Leases, so that they are deleted with it.
            - name: PULLPROBE_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: PULLPROBE_POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if not $isLoopback }}
          ports:
            - name: metrics
              containerPort: {{ $values.metrics.port }}
          {{- end }}
          readinessProbe:
            httpGet:
              {{- if $isLoopback }}
              host: {{ quote $address }}
              {{- end }}
              port: {{ $values.metrics.port }}
              path: /readyz
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              {{- if $isLoopback }}
              host: {{ quote $address }}
              {{- end }}
              port: {{ $values.metrics.port }}
              path: /healthz
            periodSeconds: 30
            timeoutSeconds: 10
          {{- with $values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_PTRACE, DAC_READ_SEARCH{{ if $values.detachMounts }}, SYS_ADMIN{{ end }}{{ if or $values.detachMounts $runsProviders }}, SYS_CHROOT{{ end }}]
            seccompProfile:
              type: RuntimeDefault
            {{- if $hasAppArmorField }}
            # containerd's default profile hides the /proc entries of the node's own processes.
            appArmorProfile:
              type: Unconfined
            {{- end }}
            {{- with $values.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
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
