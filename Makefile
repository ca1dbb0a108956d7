# Each target installs what it needs on Debian or Ubuntu, and says so first. See docs/testing.md.
# Further checks live in mk/*.mk, and add themselves as prerequisites of `test-short`,
# `test-full` and `lint`.

# Programs that are unpacked here, not installed, so that no service starts or is replaced.
TOOLS := $(abspath $(or $(CARGO_TARGET_DIR),target))/tools
export PATH := $(PATH):$(HOME)/.cargo/bin:/usr/sbin:/sbin:$(TOOLS)/distribution/usr/bin

# Debian's suites, for containerd 1.6, 1.7 and 2.x.
SUITES := bookworm trixie forky
# Sealed nodes spend much of their time waiting.
THREADS ?= $(shell echo $$((3 * $$(nproc))))

# Cargo builds as you, and only the test binary runs as root.
CARGO_TEST_AS_ROOT := cargo test --locked \
	--config 'target."cfg(all())".runner="$(CURDIR)/scripts/as-root"'
NODE_TESTS := $(CARGO_TEST_AS_ROOT) --test node -- --test-threads=$(THREADS)

.PHONY: test test-unit test-node test-short test-full demo lint lint-rust lint-shell build-deps deps
.NOTPARALLEL:

test: test-unit test-node

test-unit: build-deps
	cargo test --locked --lib --bins --test architecture

# On containerd 2, which is what new clusters have, unless PULLPROBE_TEST_CONTAINERD names another.
test-node: export PULLPROBE_TEST_CONTAINERD ?= $(TOOLS)/forky/usr/bin
test-node: deps
ifndef PULLPROBE_TEST_CONTAINERD
	@scripts/unpack-package containerd $(TOOLS)/forky forky
endif
	@$(PULLPROBE_TEST_CONTAINERD)/containerd --version
	$(NODE_TESTS) $(ONLY)

test-full: test-unit $(SUITES:%=test-containerd-%)

test-containerd-%: export PULLPROBE_TEST_COMBINATIONS ?= 300
test-containerd-%: deps
	@scripts/unpack-package containerd $(TOOLS)/$* $*
	@$(TOOLS)/$*/usr/bin/containerd --version
	PULLPROBE_TEST_CONTAINERD=$(TOOLS)/$*/usr/bin $(NODE_TESTS) $(ONLY)

# The scenes go to standard error, and the test harness's own lines to standard output.
demo: deps
	@if [ -t 1 ] && [ -z "$$NO_COLOR" ]; then export CLICOLOR_FORCE=1; fi; \
	$(NODE_TESTS) --exact incidents::demo --nocapture 2>&1 >/dev/null

lint: lint-rust lint-shell

lint-rust: build-deps
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --no-default-features --all-targets -- -D warnings
	scripts/check-client-deps
	rustfmt --check --edition 2024 loader/main.rs
	clippy-driver --edition 2024 -C panic=abort --emit metadata=- -D warnings -D clippy::pedantic \
		loader/main.rs >/dev/null

lint-shell:
	@scripts/install-packages shellcheck
	grep -rlIE '^#!.*[/ ](ba)?sh$$' --exclude-dir=target --exclude-dir=.git \
		--exclude='*.snap' . | xargs shellcheck

build-deps:
	@command -v cargo >/dev/null || \
		{ echo 'Rust 1.95 or later is needed: https://rustup.rs' >&2; exit 1; }
	@scripts/install-packages gcc libc6-dev protobuf-compiler libprotobuf-dev

deps: build-deps
	@scripts/install-packages iproute2 nftables openssl util-linux mount bsdutils time \
		shellcheck ca-certificates
	@command -v containerd >/dev/null || scripts/unpack-package containerd $(TOOLS)/distribution
	@command -v docker-registry >/dev/null || \
		scripts/unpack-package docker-registry $(TOOLS)/distribution

include $(wildcard mk/*.mk)
