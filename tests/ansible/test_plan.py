"""Which images each host checks, and in which views."""

from pathlib import Path
from typing import Any

import pytest
from ansible.errors import AnsibleActionFail
from pullprobe_role.plan import Check, Plan, plan
from site_fixture import KUBEADM, NGINX, SCALER, image, planned, request

KUBE_PROXY = KUBEADM[-1]


def checks(made: Plan) -> dict[str, Check]:
    return {
        f"{job['host']} {check['view']}{' later' if 'later' in check else ''}": check
        for job in made["jobs"].values()
        for check in job["checks"]
        if "images" in check
    }


def images(made: Plan) -> dict[str, list[str]]:
    return {name: check["images"] for name, check in checks(made).items()}


def test_a_host_gets_the_enabled_images_of_its_groups_in_both_views() -> None:
    wanted = [NGINX, *KUBEADM]
    assert images(planned("worker1")) == {"worker1 caller": wanted, "worker1 daemon": wanted}
    assert images(planned("control1"))["control1 caller"] == [SCALER, *KUBEADM]
    assert images(planned("etcd1", {"images": ["app"]})) == {}


def test_extra_images_are_kubelets_alone() -> None:
    found = images(planned("worker1", {"images": ["app", NGINX]}))
    assert found["worker1 caller"] == [NGINX, *KUBEADM]
    assert found["worker1 daemon"] == [NGINX, *KUBEADM, "app"]


def test_sha256_pins_a_digest() -> None:
    made = planned("etcd1", downloads={"a": image("a", "etcd", sha256="abc")})
    assert images(made)["etcd1 caller"] == ["r.test/a@sha256:abc"]


def test_kubeadms_list_follows_its_settings() -> None:
    found = images(planned("worker1", etcd_deployment_type="kubeadm"))
    assert found["worker1 caller"][-1] == "r.test/coreos/etcd:v3.5"
    own = {"proxy": image("proxy", "k8s_cluster")}
    found = images(planned("worker1", skip_kubeadm_images=True, kubeadm_images=own))
    assert found["worker1 caller"] == [NGINX, "r.test/proxy:1"]


@pytest.mark.parametrize("asked", [{"network_only": True}, {"has_engine": "False"}])
def test_a_fresh_node_gets_the_network_check(asked: dict[str, Any]) -> None:
    assert images(planned("worker1", asked)) == {"worker1 network": [NGINX, *KUBEADM]}


def test_a_view_can_be_left_out() -> None:
    assert list(images(planned("worker1", {"views": ["daemon"]}))) == ["worker1 daemon"]


def test_the_delegate_pulls_for_every_group() -> None:
    found = images(planned("control1", download_run_once=True))
    assert found["control1 caller"] == [NGINX, SCALER, *KUBEADM]
    worker = planned("worker1", download_run_once=True)
    assert images(worker) == {"worker1 daemon later": [NGINX, KUBE_PROXY]}
    assert checks(worker)["worker1 daemon later"]["args"] == ["--pull-policy", "always"]
    assert "control1 pulls" in worker["note"]


def test_a_delegate_outside_the_limit_pulls_for_the_hosts_inside_it() -> None:
    made = planned(
        "worker1", {"play_hosts": ["worker1"], "images": ["app"]}, download_run_once=True
    )
    assert images(made)["control1 caller"] == [NGINX, *KUBEADM]
    assert images(made)["worker1 daemon"] == ["app"]
    assert not checks(made)["control1 caller"]["rewritten"]


@pytest.mark.parametrize(("limited", "wanted"), [(False, [NGINX, SCALER]), (True, [NGINX])])
def test_scaling_has_the_delegate_pull_everything_unless_it_is_limited(
    limited: bool, wanted: list[str]
) -> None:
    asked = {"play_hosts": ["worker1"], "next_run": "scale", "limited": limited}
    made = planned("worker1", asked, download_run_once=True)
    assert images(made)["control1 caller"] == wanted + KUBEADM


def test_the_controller_pulls_once_for_the_nodes_architecture() -> None:
    settings = {"download_run_once": True, "download_delegate": "localhost"}
    first = planned("control1", None, **settings)
    assert images(first)["localhost controller"] == [NGINX, SCALER, *KUBEADM]
    assert "linux/arm64" in checks(first)["localhost controller"]["args"]
    assert list(planned("worker1", None, **settings)["jobs"]) == ["node"]


def test_the_delegate_does_not_pull_what_is_cached(tmp_path: Path) -> None:
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "r.test_nginx_1.tar").touch()
    made = planned(
        "control1",
        download_run_once=True,
        download_force_cache=True,
        download_cache_dir=str(tmp_path),
    )
    assert images(made)["control1 caller"] == [SCALER, *KUBEADM]


@pytest.mark.parametrize(
    ("name", "check"), [("skip_downloads", "daemon"), ("download_force_cache", "daemon later")]
)
def test_kubelets_pull_is_checked_where_kubespray_pulls_nothing(name: str, check: str) -> None:
    made = planned("worker1", None, **{name: "true"})
    assert images(made) == {f"worker1 {check}": [NGINX, KUBE_PROXY]}
    assert name in made["note"]
    on_control_plane = images(planned("control1", None, **{name: "true"}))
    assert on_control_plane == {f"control1 {check}": [SCALER, *KUBEADM]}


def test_a_forced_cache_must_hold_every_archive(tmp_path: Path) -> None:
    (tmp_path / "images").mkdir()
    for name in KUBEADM:
        (tmp_path / "images" / f"{name.replace('/', '_').replace(':', '_')}.tar").touch()
    forced = {"download_force_cache": True, "download_cache_dir": str(tmp_path)}
    assert planned("worker1", None, **forced)["uncached"] == [
        f"{tmp_path}/images/r.test_nginx_1.tar"
    ]
    assert planned("worker1", None, download_run_once=True, **forced)["uncached"] == []


def test_an_engine_that_kubespray_leaves_alone_keeps_its_mirrors() -> None:
    made = planned("worker1", {"network_only": True}, deploy_container_engine=False)
    assert not checks(made)["worker1 network"]["rewritten"]


def test_a_network_check_of_kubelets_pull_has_kubelets_trust() -> None:
    check = checks(planned("worker1", {"network_only": True}, skip_downloads=True))
    assert check["worker1 network"]["unset"] == ["SSL_CERT_FILE"]
    assert check["worker1 network"]["kubelet"]


def test_an_unknown_runtime_is_left_out_only_where_it_has_images() -> None:
    made = planned("worker1", container_manager="other")
    assert images(made) == {}
    assert "container_manager is other" in made["left_out"]
    assert not planned("etcd1", container_manager="other")["left_out"]


@pytest.mark.parametrize(
    ("next_run", "rewritten"),
    [("cluster", [True, True]), ("upgrade", [False, True]), ("none", [False, False])],
)
def test_each_pull_has_the_settings_that_it_will_meet(next_run: str, rewritten: list[bool]) -> None:
    made = planned("worker1", {"next_run": next_run})
    assert [check["rewritten"] for check in checks(made).values()] == rewritten


def test_kubelet_pulls_what_kubespray_leaves() -> None:
    found = images(planned("worker1", download_container=False))
    assert found == {"worker1 daemon": [NGINX, KUBE_PROXY]}


def test_only_kubesprays_pull_repeats_a_present_image() -> None:
    both = checks(planned("worker1", download_always_pull=True)).values()
    assert [check["args"][-1] for check in both] == ["always", "if-not-present"]


@pytest.mark.parametrize(
    ("nerdctl", "containerd", "unset"),
    [("2.2.2", "2.2.0", []), ("2.3.0", "1.7.27", []), ("2.10.0", "2.3.4", ["SSL_CERT_FILE"])],
)
def test_the_cert_file_is_lost_when_containerd_fetches_for_nerdctl(
    nerdctl: str, containerd: str, unset: list[str]
) -> None:
    made = planned("worker1", nerdctl_version=nerdctl, containerd_version=containerd)
    assert checks(made)["worker1 caller"]["unset"] == unset


def test_a_plain_list_is_checked_as_kubelet_would_pull_it() -> None:
    assert images(plan(request("any", images=["a", "b", "a"]))) == {"any daemon": ["a", "b"]}


def test_a_string_is_not_taken_for_a_list() -> None:
    with pytest.raises(AnsibleActionFail, match="must be a list"):
        plan(request("any", images="nginx"))


@pytest.mark.parametrize("cilium", [True, False])
def test_kubelet_pulls_ciliums_envoy_even_where_kubespray_does_not(cilium: bool) -> None:
    listed = {
        "cilium": image("cilium", "k8s_cluster", enabled=cilium),
        "cilium_hubble_envoy": image("envoy", "k8s_cluster", enabled=False),
    }
    checks = planned("worker1", downloads=listed)["jobs"]["node"]["checks"]
    views = [check["view"] for check in checks if "r.test/envoy:1" in check["images"]]
    assert views == (["daemon"] if cilium else [])
