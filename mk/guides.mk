# The guides' commands, run as written, and the README's picture.

.PHONY: test-guides test-guides-node test-guides-cluster picture

test-full: test-guides
test-guides: test-guides-node test-guides-cluster

# SHOW=1 prints each command with all of its output, to copy into a guide.
GUIDE_FLAGS = $(if $(SHOW),--show-output)

test-guides-node: $(ANSIBLE_TOOLS) deps
	PULLPROBE_TEST_ANSIBLE=$(ANSIBLE_BIN) $(NODE_TESTS) --ignored guides::node::$(ONLY) $(GUIDE_FLAGS)

test-guides-cluster: kubernetes-deps image
	$(call test-booted,kubernetes) guides::cluster::$(ONLY) $(GUIDE_FLAGS)

# A failed demo leaves the picture as it was.
picture:
	@mkdir -p dist
	$(MAKE) --no-print-directory --silent demo-why >dist/demo-why.txt
	scripts/draw-demo dist/demo-why.txt >dist/why.svg
	mv dist/why.svg docs/why.svg
