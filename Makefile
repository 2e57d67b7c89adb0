# `run` and `test` share the unoptimised build. `install`, `bench` and `fuzz` use the optimised one.

export LANCEGATE_CACHE ?= $(HOME)/.cache/lancegate
export CARGO_TARGET_DIR ?= $(LANCEGATE_CACHE)/target

VENV := $(LANCEGATE_CACHE)/venv
TESTS := cd flight-tests && PATH="$(VENV)/bin:$$PATH"

# Lance's build needs protoc and its well-known types. Where they are missing, grpcio-tools has both.
ifeq ($(shell echo 'syntax="proto3"; import "google/protobuf/any.proto";' | protoc -I/dev -o/dev/null /dev/stdin >/dev/null 2>&1 && echo yes),)
export PROTOC := $(LANCEGATE_CACHE)/protoc/protoc
endif

.PHONY: run build test lint bench fuzz install

run: build
	"$(CARGO_TARGET_DIR)/debug/lancegate" demo

build: $(PROTOC)
	cargo build --locked

test: build $(VENV)/.installed
	cargo test --locked
	$(TESTS) pytest -n auto $(ARGS)

lint: $(PROTOC) $(VENV)/.installed
	cargo fmt --check
	rustfmt --check --edition 2024 startup/lib.rs
	cargo clippy --locked --all-targets -- -D warnings
	$(TESTS) ruff check --config pyproject.toml . ../clients ../docs ../fixtures
	$(TESTS) ruff format --config pyproject.toml --check . ../clients ../docs/*.py ../fixtures
	$(TESTS) mypy

bench: $(PROTOC) $(VENV)/.installed
	cargo build --locked --release
	$(TESTS) LANCEGATE_BIN="$(CARGO_TARGET_DIR)/release/lancegate" python -m tools.bench $(ARGS)

fuzz: $(PROTOC) $(VENV)/.installed
	cargo build --locked --release
	$(TESTS) LANCEGATE_BIN="$(CARGO_TARGET_DIR)/release/lancegate" python -m tools.fuzz $(ARGS)

install: $(PROTOC)
	cargo install --locked --path .

$(VENV)/.installed: flight-tests/requirements.txt
	python3 -m venv "$(VENV)"
	"$(VENV)/bin/pip" install --quiet -r $<
	touch $@

$(LANCEGATE_CACHE)/protoc/protoc:
	python3 -m venv "$(@D)"
	"$(@D)/bin/pip" install --quiet grpcio-tools
	printf '#!/bin/sh\nexec "$(@D)/bin/python" -m grpc_tools.protoc "$$@"\n' > $@
	chmod +x $@
