---
registry_host: registry.example.com
files_repo: https://files.example.com
kube_image_repo: "{{ registry_host }}"
docker_image_repo: "{{ registry_host }}"
dl_k8s_io_url: "{{ files_repo }}/dl.k8s.io"
github_url: "{{ files_repo }}/github.com"
