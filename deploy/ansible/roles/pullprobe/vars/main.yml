---
# For plugin_utils/pullprobe_role/plan.py.
pullprobe_request:
  host: "{{ inventory_hostname }}"
  play_hosts: "{{ ansible_play_batch }}"
  groups: "{{ groups }}"
  limited: "{{ ansible_limit is defined }}"
  files: "{{ pullprobe_files }}"
  next_run: "{{ pullprobe_next_run }}"
  images: "{{ pullprobe_images }}"
  views: "{{ pullprobe_views }}"
  pull_policy: "{{ pullprobe_pull_policy }}"
  network_only: "{{ pullprobe_network_only }}"
  has_engine: "{{ pullprobe_engine_signs.results | selectattr('stat', 'defined') | selectattr('stat.exists') | length > 0 }}"

# For main.yml: a socket or a binary shows that the engine is installed.
pullprobe_engine_paths:
  containerd:
    - /run/containerd/containerd.sock
    - "{{ containerd_bin_dir | default('/usr/local/bin') }}/containerd"
  crio:
    - /var/run/crio/crio.sock
    - "{{ bin_dir | default('/usr/local/bin') }}/crio"
  docker:
    - /run/docker.sock
    - "{{ docker_bin_dir | default('/usr/bin') }}/dockerd"

# For probe.yml.
pullprobe_job: "{{ pullprobe_planned.plan.jobs[pullprobe_job_name] }}"
pullprobe_on_controller: "{{ pullprobe_job_name == 'controller' }}"
pullprobe_source: "{{ pullprobe_binaries[pullprobe_uname.stdout.split() | last] | default('') }}"
