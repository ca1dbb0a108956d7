# holmes ask --custom-toolsets pullprobe.yaml 'Why can the pods in shop not start?'
# It needs kubectl-pullprobe on PATH. With --view caller, no pod is started on a node.
# HolmesGPT quotes each value for the shell. Quotes around a placeholder would undo that.
# Exit codes 1 and 3 are answers, not errors of the tool.
toolsets:
  pullprobe:
    enabled: true
    description: Finds why pods cannot pull their images
    prerequisites:
      - command: kubectl pullprobe --version
    tools:
      - name: pullprobe_why
        description: >-
          For ErrImagePull and ImagePullBackOff. Gives the cause and a fix for each pod of a
          namespace that cannot pull, and applies nothing. It asks the registry from here with the
          pod's pull secrets, and does not see the node's network, mirrors or disk.
        command: >-
          kubectl pullprobe why --view caller --namespace={{ namespace }} || [[ $? == [13] ]]
      - name: pullprobe_audit
        description: >-
          Checks that the image of each workload in a namespace, running or not, can still be pulled
          with its own pull secrets. It asks from here, so it misses credentials that only nodes have.
        command: >-
          kubectl pullprobe audit --view caller --namespace={{ namespace }} || [[ $? == [13] ]]
