---
argument_specs:
  main:
    short_description: Check that each host can pull its container images
    description:
      - Copies pullprobe from the controller, runs it, and prints one summary for the play.
    options:
      pullprobe_images:
        description: Images that kubelet must be able to pull, beside any of kubespray's.
        type: list
        elements: str
        default: []
      pullprobe_kubespray:
        description:
          - Take images, files, mirrors and proxy from kubespray's variables.
          - The play must have loaded the kubespray_defaults role and the platform facts.
        type: bool
        default: false
      pullprobe_files:
        description: Under kubespray, also check the files that it downloads.
        type: bool
        default: true
      pullprobe_next_run:
        description:
          - The kubespray playbook that follows, which decides whose settings each pull will use.
          - V(none) checks a node that has its container engine as it is now.
        type: str
        choices: [cluster, scale, upgrade, none]
        default: cluster
      pullprobe_strict:
        description: Also stop if a host is left out, or its check is incomplete.
        type: bool
        default: false
      pullprobe_warn_only:
        description: Report a failure and go on.
        type: bool
        default: false
      pullprobe_depth:
        description: How much of each image to fetch.
        type: str
        choices: [manifest, sample, full]
        default: sample
      pullprobe_pull_policy:
        description: Whether an image that the node already has is probed.
        type: str
        choices: [if-not-present, always]
        default: if-not-present
      pullprobe_views:
        description: Whose pull to check. V(caller) is kubespray's own, and V(daemon) is kubelet's.
        type: list
        elements: str
        choices: [caller, daemon]
        default: [caller, daemon]
      pullprobe_network_only:
        description: Check only the network stages, with the inventory's mirrors, whatever the node runs.
        type: bool
        default: false
      pullprobe_extra_args:
        description: Further arguments for pullprobe, one word an item.
        type: list
        elements: str
        default: []
      pullprobe_dist_dir:
        description: The controller's directory that holds ARCHITECTURE/pullprobe. By default the collection's own, or the checkout's dist.
        type: str
      pullprobe_binaries:
        description: The controller's binary for each architecture, as C(uname -m) names it.
        type: dict
      pullprobe_install_dir:
        description: Where the binary goes on the node. By default kubespray's bin_dir, or /usr/local/bin.
        type: str
      pullprobe_temp_dir:
        description: Where check mode puts its temporary copy of the binary. It must not be mounted noexec.
        type: str
        default: /var/tmp
