# Sealed nodes on CRI-O and on Docker Engine: see docs/testing.md. `make test` needs none of this.
# podman pulls in CRI-O's place, unless PULLPROBE_TEST_CRIO is the absolute path of a `crio`.

.PHONY: test-runtimes test-runtimes-short runtimes-deps

test-short: test-runtimes-short
test-full: test-runtimes

RUNTIME_TESTS := PULLPROBE_TEST_PODMAN=$(TOOLS)/podman/usr \
	PULLPROBE_TEST_DOCKER=$(TOOLS)/docker/usr/sbin \
	PULLPROBE_TEST_CONTAINERD=$(TOOLS)/forky/usr/bin \
	PULLPROBE_TEST_ANSIBLE=$(ANSIBLE_BIN) $(NODE_TESTS) --ignored

test-runtimes: export PULLPROBE_TEST_COMBINATIONS ?= 100
test-runtimes: runtimes-deps $(ANSIBLE_TOOLS)
	$(RUNTIME_TESTS) $(or $(ONLY),differential:: runtimes::)

# What CI runs: a few combinations on each, and the tests that guard the node.
SHORT_RUNTIME_TESTS := sockets:: finding::a_pass finding::from_the_agents_pod \
	layers::an_altered_layer crio_registries::a_new_mirror crio_policy::a_required_signature \
	crio_logins::a_pull_secret crio_scripts::plain_http_keeps docker_scripts::plain_http_joins

test-runtimes-short: export PULLPROBE_TEST_COMBINATIONS ?= 20
test-runtimes-short: runtimes-deps
	$(RUNTIME_TESTS) differential:: $(SHORT_RUNTIME_TESTS:%=runtimes::%)

runtimes-deps: deps
	@scripts/unpack-package containerd $(TOOLS)/forky forky
	@scripts/unpack-package docker.io $(TOOLS)/docker forky
	@scripts/unpack-package --with-libraries podman $(TOOLS)/podman forky
