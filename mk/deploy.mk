# The chart, and the packages on a real kubelet and a real systemd: see docs/testing.md.
# Debian lacks Kubernetes, Helm and actionlint, so these targets need micromamba.

CHART := deploy/helm/pullprobe
MANIFEST := deploy/kubernetes/pullprobe.yaml
DEBUG_BUILD := $(or $(CARGO_TARGET_DIR),target)/debug/pullprobe
STATIC_DEBUG_BUILD := $(DEBUG_BUILD)-static
HELM := $(TOOLS)/helm/bin/helm
RENDER := { echo '\# Rendered from $(CHART) by `make manifest`, for Kubernetes 1.30 and later.'; \
	$(HELM) template pullprobe $(CHART) --namespace pullprobe --kube-version 1.30.0 \
		--set createNamespace=true | grep -v -e '^\# Source: ' -e '^$$'; }

# $(call test-booted,SYSTEM) runs the test binary inside the node that tests/boot/SYSTEM starts.
test-booted = PATH="$(TOOLS)/kubernetes/bin:$(TOOLS)/helm/bin:$$PATH" cargo test --locked \
	--config 'target."cfg(all())".runner=["$(CURDIR)/scripts/as-root", "$(CURDIR)/tests/boot/$(1)"]' \
	--test node -- --test-threads=1 --ignored

.PHONY: manifest test-deploy test-chart test-workflows test-kubernetes test-systemd bench-event \
	bench-audit demo-why test-kubernetes-short helm-deps kubernetes-deps

test-short: test-chart test-kubernetes-short
test-full: test-deploy
test-deploy: test-chart test-workflows test-systemd test-kubernetes

manifest: helm-deps
	$(RENDER) >$(MANIFEST)

test-chart: helm-deps
	$(HELM) lint --strict --quiet $(CHART)
	$(RENDER) | diff -u $(MANIFEST) - || { echo 'Run `make manifest`.' >&2; exit 1; }

test-workflows:
	@scripts/install-conda $(TOOLS)/actionlint actionlint
	$(TOOLS)/actionlint/bin/actionlint .github/workflows/*.yml

test-systemd: deps dist
	@scripts/install-packages systemd dbus procps
	$(call test-booted,systemd) systemd::$(ONLY)

test-kubernetes: export PULLPROBE_TEST_CLIENT := $(TOOLS)/client/debug/pullprobe
test-kubernetes: kubernetes-deps image
	cargo build --locked --no-default-features --target-dir $(TOOLS)/client
	$(call test-booted,kubernetes) kubernetes::$(ONLY) --skip benchmark

# What CI runs on a cluster: `why` with and without agents, and the chart's permissions and upgrades.
SHORT_CLUSTER_TESTS := cures::demo why::either_build why::a_user_who_may_only_read why::an_agent_answers \
	chart::every_value chart::an_earlier_release events::only_the_named_secrets \
	daemonset::the_packages_agent false_answers::a_mistyped_namespace admission::a_runtime_class

# A pod needs a static binary. Only the last link differs, so this shares the debug build's crates.
test-kubernetes-short: kubernetes-deps
	cargo rustc --locked --bin pullprobe -- -C target-feature=+crt-static -C strip=symbols
	cp $(DEBUG_BUILD) $(STATIC_DEBUG_BUILD)
	$(MAKE) --no-print-directory image BINARY=$(STATIC_DEBUG_BUILD)
	$(call test-booted,kubernetes) $(SHORT_CLUSTER_TESTS:%=kubernetes::%)

# The scenes go to standard error, and the test harness's own lines to standard output.
demo-why: kubernetes-deps static
	@$(call test-booted,kubernetes) --exact kubernetes::cures::demo --nocapture 2>&1 >/dev/null

bench-event: kubernetes-deps image
	$(call test-booted,kubernetes) kubernetes::benchmark --nocapture

bench-audit: kubernetes-deps static
	$(call test-booted,kubernetes) kubernetes::audit::benchmark kubernetes::release::benchmark \
		--nocapture

helm-deps:
	@scripts/install-conda $(TOOLS)/helm kubernetes-helm

kubernetes-deps: deps helm-deps
	@scripts/install-packages runc curl busybox-static containernetworking-plugins
	@scripts/install-conda $(TOOLS)/kubernetes \
		kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
