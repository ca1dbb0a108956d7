# Copy this to ~/.config/k9s/plugins/, or to k9s/plugins/ under $XDG_CONFIG_HOME or its equivalent
# on macOS. It needs kubectl-pullprobe on PATH.
# Both commands ask before they start a pod on a node, and k9s hides them when it is read-only.
plugins:
  pullprobe-why:
    shortCut: Shift-W
    description: Why no pull
    scopes: [pods, deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs]
    dangerous: true
    command: env
    args:
      - KUBECONFIG=$KUBECONFIG
      - sh
      - -c
      - kubectl pullprobe "$@"; printf '\nPress Enter to go back. '; read -r _
      - sh
      - why
      - --context=$CONTEXT
      - --namespace=$NAMESPACE
      - $RESOURCE_NAME/$NAME
  pullprobe-audit:
    shortCut: Shift-W
    description: Audit pulls
    scopes: [namespaces]
    dangerous: true
    command: env
    args:
      - KUBECONFIG=$KUBECONFIG
      - sh
      - -c
      - kubectl pullprobe "$@"; printf '\nPress Enter to go back. '; read -r _
      - sh
      - audit
      - --context=$CONTEXT
      - --namespace=$NAME
