# kubectl-ai --custom-tools-config=pullprobe.yaml 'Why can the pods in shop not start?'
# It needs kubectl-pullprobe on PATH. With --view caller, no pod is started on a node.
# In kubectl-ai the model writes the shell's whole line, and no tool file can restrict it. Read each
# line before you allow it, and do not use --skip-permissions.
# The usage is under `description`, because kubectl-ai 0.0.28 does not read `command_desc`.
- name: pullprobe_why
  command: kubectl pullprobe why --view caller
  description: |
    For ErrImagePull and ImagePullBackOff. Gives the cause and a fix for each pod that cannot pull,
    and applies nothing. It does not see the node's network, mirrors or disk.
    Usage: kubectl pullprobe why --view caller --namespace='NAMESPACE' ['TYPE/NAME']
    Keep --view caller, put each value in single quotes, and add no other command.
    Exit codes 1 (a pull fails) and 3 (not all could be checked) are answers.
- name: pullprobe_audit
  command: kubectl pullprobe audit --view caller
  description: |
    Checks that the image of each workload, running or not, can still be pulled with its own pull
    secrets. It asks from this machine, so it misses credentials that only nodes have.
    Usage: kubectl pullprobe audit --view caller --namespace='NAMESPACE'
    Keep --view caller, put each value in single quotes, and add no other command.
    Exit codes 1 (a pull fails) and 3 (not all could be checked) are answers.
