BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
HERMES := .tools/hermes/.installed
TIER ?=
needed_by = $(if $(filter-out $(1),$(TIER)),,$(2))
IMAGES := busybox registry $(call needed_by,projects,project) $(sort $(call needed_by,agents,agents) $(call needed_by,swarm,agents))
# Without cached bytecode every command takes three times as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench stop-engine

demo: .venv/.installed
	@scripts/with-engine $(BIN)/kanban-docker demo $(ARGS)
	@scripts/with-engine --explain

test: .venv/.installed-dev $(call needed_by,hermes,$(HERMES))
	@test -d "tests/$(TIER)" || { echo "There is no tier '$(TIER)'. The tiers are the folders in tests/."; exit 2; }
	@scripts/require-programs curl git jq openssl ssh-keygen=openssh-client
	$(call needed_by,compose,@scripts/find-compose >/dev/null)
	$(call needed_by,engines,@scripts/find-engines >/dev/null)
	$(call needed_by,git,@scripts/find-git >/dev/null)
	$(call needed_by,forge,@scripts/find-gh >/dev/null)
	$(call needed_by,browser,@scripts/find-chromium >/dev/null && scripts/find-nginx >/dev/null)
	$(if $(filter unit,$(TIER)),,scripts/with-engine --images '$(IMAGES)') $(BIN)/pytest -n 3 tests/$(TIER) $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python scripts/make_references.py

bench: .venv/.installed-dev $(HERMES)
	@scripts/find-chromium >/dev/null
	scripts/with-engine --images 'busybox project agents' $(BIN)/python -m tests.bench $(ARGS)

stop-engine:
	@scripts/with-engine --stop

.venv/.installed: pyproject.toml constraints.txt
	@scripts/make-venv .venv $(PYTHON_VERSION) --constraint constraints.txt --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt
	@scripts/make-venv .venv $(PYTHON_VERSION) --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.installed

# Hermes needs an older Python, and pins its own versions of our libraries, so it gets an environment of its own.
$(HERMES):
	@scripts/make-venv .tools/hermes '3.13 3.12 3.11' hermes-agent==0.19.0
	@touch $@
