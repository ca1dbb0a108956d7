# The rules of deny.toml for dependencies. Debian lacks cargo-deny, so these targets need micromamba.

CARGO_DENY := PATH="$(TOOLS)/cargo-deny/bin:$$PATH" cargo deny --locked

.PHONY: lint-deny advisories deny-deps

lint: lint-deny

lint-deny: deny-deps
	$(CARGO_DENY) check licenses bans sources

# No part of `lint`: it downloads RustSec's database, and can fail when nothing here has changed.
advisories: deny-deps
	$(CARGO_DENY) check advisories

deny-deps:
	@scripts/install-conda $(TOOLS)/cargo-deny cargo-deny
