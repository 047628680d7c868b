# grpcio's C++ core takes about ten minutes to build. With a conda tool on PATH, these targets link
# conda-forge's build of it instead. `make GRPC=source ...` builds it regardless, as plain `cargo` does.

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/provhost
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
GRPC ?= $(if $(CONDA),prebuilt,source)
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
conda_create = "$(CONDA)" create --yes --quiet --override-channels --channel conda-forge --prefix

ifeq ($(GRPC),prebuilt)
  # grpcio 0.13 is written against exactly this version.
  CORE := $(CACHE)/libgrpc-1.56.2
  TARGET := $(TARGET)/prebuilt
  export GRPCIO_SYS_USE_PKG_CONFIG := 1
  export PKG_CONFIG := $(CORE)/bin/pkg-config
  export PKG_CONFIG_PATH := $(CORE)/lib/pkgconfig
  export PROVHOST_RPATH := $(CORE)/lib
  check_core = test -f "$(CORE)/.complete"
  get_core = rm -rf "$(CORE)" && $(conda_create) "$(CORE)" libgrpc=1.56.2 pkg-config zlib && touch "$(CORE)/.complete"
else ifeq ($(GRPC),source)
  export PATH := $(PATH):$(CACHE)/cmake/bin
  check_core = command -v cmake >/dev/null
  get_core = $(if $(CONDA),$(conda_create) "$(CACHE)/cmake" cmake,python3 -m venv "$(CACHE)/cmake" && "$(CACHE)/cmake/bin/pip" install --quiet cmake)
else
  $(error GRPC must be prebuilt or source)
endif

export CARGO_TARGET_DIR := $(TARGET)
export PROVHOST_INTEROP := $(CACHE)/interop
LINTERS := $(PROVHOST_INTEROP)/lint/bin
PYTHON_SOURCES := . ../bridge ../production ../../../benches ../../../docs/draw_plan.py

.PHONY: build demo test interop bench picture soak lint core programs

build: core
	cargo build --locked

demo: build
	"$(TARGET)/debug/provhost" test examples/scenarios/demo.yaml
	examples/deployments/demo.sh "$(TARGET)/debug/provhost"

test: core
	cargo test --locked

interop: core programs
	cargo build --locked --examples
	cargo test --locked --features interop --test interop

bench: core programs
	cargo bench --locked --features interop --no-fail-fast --bench '*'

picture: build programs
	"$(PROVHOST_INTEROP)/python/bin/python" docs/draw_plan.py "$(TARGET)/debug/provhost" "$(PROVHOST_INTEROP)/terraform/plugins"

soak: core
	CHAOS_OPERATIONS=100000 cargo test --locked --test chaos -- --nocapture
	SOAK_SECRETS=1000000 cargo test --locked --test secret_memory -- --nocapture
	PROPTEST_CASES=50000 cargo test --locked --lib damaged

lint: core programs
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- --deny warnings
	cargo clippy --locked --no-default-features -- --deny warnings
	cargo clippy --locked --no-default-features --features sqlite -- --deny warnings
	cargo clippy --locked --no-default-features --features install -- --deny warnings
	! cargo tree --locked --no-default-features --edges normal --prefix none | grep -E '^(ureq|rustls|rusqlite|clap|tokio) '
	RUSTDOCFLAGS='--deny warnings' cargo doc --locked --no-deps
	cd tests/interop/go && gofmt -d . ../../../benches && test -z "$$(gofmt -l . ../../../benches)"
	cd tests/interop/go && go vet ./... && go vet ../../../benches/go/main.go
	cd tests/interop/bridge/provider && gofmt -d . && test -z "$$(gofmt -l .)" && go vet -gcflags='all=-N -l -dwarf=false' .
	cd tests/interop/python && "$(LINTERS)/ruff" check --config pyproject.toml $(PYTHON_SOURCES)
	cd tests/interop/python && "$(LINTERS)/ruff" format --check --config pyproject.toml $(PYTHON_SOURCES)
	cd tests/interop/python && "$(LINTERS)/mypy" $(PYTHON_SOURCES)
	PATH="$(PROVHOST_INTEROP)/node/bin:$$PATH" "$(PROVHOST_INTEROP)/npm/node_modules/.bin/biome" lint --error-on-warnings tests/interop/node
	"$(LINTERS)/shellcheck" .ci/run examples/deployments/demo.sh tests/interop/install

core:
	@$(check_core) || { $(get_core); }

programs:
	tests/interop/install "$(PROVHOST_INTEROP)"
