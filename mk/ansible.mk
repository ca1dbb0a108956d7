# The Ansible role and playbooks: see docs/ansible.md. `make test` needs none of this.

ANSIBLE_VENV := $(TOOLS)/ansible
ANSIBLE_BIN := $(ANSIBLE_VENV)/bin
ANSIBLE_TOOLS := $(ANSIBLE_VENV)/requirements.txt
ANSIBLE_PLUGINS := $(addprefix $(CURDIR)/deploy/ansible/roles/pullprobe/,action_plugins library plugin_utils)
ANSIBLE_PYTHON := $(ANSIBLE_PLUGINS) $(CURDIR)/tests/ansible
ANSIBLE_PYTHON_CONFIG := $(CURDIR)/deploy/ansible/pyproject.toml
KUBESPRAY_STAND_IN := $(CURDIR)/tests/ansible/kubespray

.PHONY: lint-ansible test-ansible test-ansible-unit test-ansible-short test-kubespray

lint: lint-ansible
test-short: test-ansible-short
test-full: test-ansible

# The wrapper looks for kubespray in $PWD, so that names the stand-in. The syntax check follows its
# imports there; ansible-lint itself cannot, and logs "Failed to find" for each without failing.
lint-ansible: $(ANSIBLE_TOOLS)
	cd deploy/ansible && env PWD=$(KUBESPRAY_STAND_IN) PATH="$(ANSIBLE_BIN):$$PATH" \
		ANSIBLE_ROLES_PATH=$(KUBESPRAY_STAND_IN)/roles ANSIBLE_HOME=$(ANSIBLE_VENV)/home \
		PYTHONDONTWRITEBYTECODE=1 ansible-lint --project-dir . </dev/null
	$(ANSIBLE_BIN)/ruff format --no-cache --config $(ANSIBLE_PYTHON_CONFIG) --check $(ANSIBLE_PYTHON)
	$(ANSIBLE_BIN)/ruff check --no-cache --config $(ANSIBLE_PYTHON_CONFIG) $(ANSIBLE_PYTHON)
	$(ANSIBLE_BIN)/mypy --cache-dir $(ANSIBLE_VENV)/mypy --config-file $(ANSIBLE_PYTHON_CONFIG) \
		$(ANSIBLE_PYTHON)

test-ansible-unit: $(ANSIBLE_TOOLS)
	$(ANSIBLE_BIN)/python -B -m pytest -q -p no:cacheprovider -o 'pythonpath=$(ANSIBLE_PLUGINS)' \
		tests/ansible

# Ansible keeps a core busy, unlike the other node tests.
test-ansible test-ansible-short test-kubespray: THREADS = $(shell nproc)
# With Ansible at hand, the tests of `pullprobe url` also compare each verdict with get_url's.
test-ansible: test-ansible-unit deps
	PULLPROBE_TEST_ANSIBLE=$(ANSIBLE_BIN) $(CARGO_TEST_AS_ROOT) --test node -- \
		--test-threads=$(THREADS) --include-ignored --skip ansible::kubespray:: \
		$(if $(ONLY),ansible::$(ONLY),ansible:: urls::)

# What CI runs: the Python tests, and the plays that guard a registry and the proxy's route.
test-ansible-short: test-ansible-unit deps
	PULLPROBE_TEST_ANSIBLE=$(ANSIBLE_BIN) $(CARGO_TEST_AS_ROOT) --test node -- \
		--test-threads=$(THREADS) --ignored ansible::harm:: ansible::settings::each_scheme

# KUBESPRAY is a checkout of your own, and the Ansible that it requires must be first on PATH.
test-kubespray: deps
	@test -d "$(KUBESPRAY)/roles/kubespray_defaults" && command -v ansible-playbook >/dev/null || \
		{ echo 'Give KUBESPRAY=DIRECTORY, and activate its virtual environment.' >&2; exit 1; }
	PULLPROBE_TEST_KUBESPRAY=$(abspath $(KUBESPRAY)) \
		PULLPROBE_TEST_ANSIBLE=$$(dirname "$$(command -v ansible-playbook)") \
		$(CARGO_TEST_AS_ROOT) --test node -- --test-threads=$(THREADS) --ignored \
		ansible::kubespray::$(ONLY) ansible::advice::$(ONLY)

$(ANSIBLE_TOOLS): tests/ansible/requirements.txt
	@scripts/install-packages python3 python3-venv
	@echo "Installing Ansible and its linters from PyPI into $(ANSIBLE_VENV)" >&2
	python3 -m venv --clear $(ANSIBLE_VENV)
	$(ANSIBLE_BIN)/pip install --quiet --disable-pip-version-check --requirement $<
	cp $< $@
