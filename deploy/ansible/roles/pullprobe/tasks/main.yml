---
# Before a scale-out, some of kubespray's hosts have no container engine yet.
- name: Look for the container engine
  ansible.builtin.stat:
    path: "{{ item }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  loop: "{{ pullprobe_engine_paths[container_manager | default('containerd')] | default(pullprobe_engine_paths.containerd) }}"
  register: pullprobe_engine_signs
  when:
    - pullprobe_kubespray | bool
    - not pullprobe_network_only | bool

- name: Work out what each host fetches
  pullprobe_plan:
    request: "{{ pullprobe_request }}"
    kubespray: "{{ pullprobe_kubespray }}"
  register: pullprobe_planned

- name: Forget the answers of an earlier check
  ansible.builtin.set_fact:
    pullprobe_runs: []

- name: Probe
  ansible.builtin.include_tasks: probe.yml
  loop: "{{ pullprobe_planned.plan.jobs | list }}"
  loop_control:
    loop_var: pullprobe_job_name

- name: Summary
  pullprobe_summary:
    warn_only: "{{ pullprobe_warn_only }}"
    strict: "{{ pullprobe_strict }}"
    depth: "{{ pullprobe_depth }}"
  run_once: true  # noqa: run-once[task] (the playbooks set the linear strategy)
  register: pullprobe_summary

# One host fails for all, so that the summary stays on the screen however large the cluster.
- name: Stop if the check did not pass
  ansible.builtin.fail:
    msg: "{{ pullprobe_summary.headline }} See the summary above; pullprobe_warn_only=true goes on regardless."
  any_errors_fatal: true
  when:
    - not pullprobe_warn_only | bool
    - inventory_hostname == pullprobe_summary.stop_on
