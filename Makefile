# Where `make install` puts things. The default never displaces the system's libpq.
PREFIX ?= /opt/oxipq
# release or debug.
PROFILE ?= release
# What `make dist` builds the portable packages for.
ARCHITECTURES ?= x86_64 aarch64
# How many tests run at once. Many of them wait for a timer, hence more than there are cores.
JOBS ?= $(shell echo $$(($$(nproc) < 8 ? 2 * $$(nproc) : 16)))
# Two more settings go to the demo and the tests through the environment:
#   PG18=prefix    the PostgreSQL 18 to use, in place of fetching conda-forge's
#   DSN=conninfo   a server for `make demo`, in place of a throwaway one

CARGO ?= cargo
CARGO_TARGET_DIR ?= target
PYTHON ?= python3
PKG_CONFIG ?= pkg-config

CARGO_BUILD := $(CARGO) build --profile $(PROFILE:debug=dev) $(CARGO_FLAGS)
BUILT := $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET:%=%/)$(PROFILE)
SOURCES := $(wildcard .cargo/config.toml) Cargo.toml Cargo.lock build.rs $(shell find build src -type f)
LOADER_HEADERS := $(wildcard packaging/loader/*.h)
# Tells apart the files of two makes that run at once.
RUN := $(shell echo $$PPID)
DEST := $(DESTDIR)$(PREFIX)
DIST ?= $(CARGO_TARGET_DIR)/dist
PORTABLE_GOALS := dist-portable dist-wheel
DEMO := $(abspath $(CARGO_TARGET_DIR))/demo
BENCH := $(abspath $(CARGO_TARGET_DIR))/bench
PEER := --manifest-path bench/peer/Cargo.toml
VENV := $(CARGO_TARGET_DIR)/venv
# The workers must collect the same tests in the same order, even from a set.
PYTEST = PYTHONHASHSEED=0 $(VENV)/bin/pytest --profile=$(PROFILE) --numprocesses=$(JOBS) --dist=loadfile
DRIVERS := $(abspath $(CARGO_TARGET_DIR))/drivers
VERSION = $(shell sed -n '0,/^version = "\(.*\)"/s//\1/p' Cargo.toml)
RUST_VERSION = $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
CONDA_FORGE := $(PYTHON) scripts/conda_forge.py
C_WARNINGS := -Wall -Wextra -Werror
SHELL_SCRIPTS = $(shell grep -rIlE '^.!.*\b(ba)?sh$$' .ci fuzz/run packaging scripts tests/drivers tests/ports)
# The OAuth validator needs a server's headers, so only its test compiles it.
C_SOURCES = $(shell find bench capi-tests examples packaging -name '*.c' ! -name validator.c)

.PHONY: all install uninstall dist dist-tarball dist-deb dist-portable dist-wheel headers demo bench
.PHONY: test test-benchmark test-drivers test-packaging test-ports test-valgrind lint venv clean
.PHONY: test-slow test-wheel-builds check-rust-version check-dependencies check-workflows

all: $(BUILT)/libpq.a $(BUILT)/redirect.so $(BUILT)/preload.so $(BUILT)/settings

# Cargo knows best what is stale. But `sudo make install` may have no cargo, so that goal alone
# asks it only after a change to the sources, or when given a build setting.
ifneq ($(MAKECMDGOALS)$(OXIPQ_SOCKET_DIR)$(OXIPQ_SYSCONF_DIR),install)
.PHONY: $(BUILT)/compiled
endif
$(BUILT)/compiled: $(SOURCES)
	@mkdir -p $(@D) && touch $@.$(RUN)
	$(CARGO_BUILD)
	@mv $@.$(RUN) $@

$(BUILT)/liboxipq.a: $(BUILT)/compiled
	@:

$(BUILT)/libpq.a: $(BUILT)/liboxipq.a packaging/static-library
	packaging/static-library $(BUILT)

$(BUILT)/redirect.so: $(addprefix packaging/loader/,redirect.c restart.c tls.c) $(LOADER_HEADERS)
	@mkdir -p $(@D)
	$(CC) -O2 -D_GNU_SOURCE -shared -fPIC -ffreestanding -fno-stack-protector -fvisibility=hidden \
		-nostdlib -Wl,-z,defs -o $@ $(filter %.c,$^)

$(BUILT)/preload.so: packaging/loader/preload.c $(LOADER_HEADERS)
	@mkdir -p $(@D)
	$(CC) -O2 -D_GNU_SOURCE -shared -fPIC -Wl,-z,defs -o $@ $< -ldl

$(BUILT)/settings: packaging/loader/settings.c
	@mkdir -p $(@D)
	$(CC) -O2 -o $@ $< -ldl

install: all
	@packaging/install $(BUILT) "$(DEST)"

uninstall:
	@packaging/uninstall "$(DEST)"

# A machine that cannot build the portable packages still gets the native ones.
dist: dist-tarball dist-deb
	@if packaging/portable/check-tools; then $(MAKE) --no-print-directory --jobs=1 $(PORTABLE_GOALS); \
	else echo "Only the native packages were built, without: $(PORTABLE_GOALS)" >&2; fi
	cd "$(DIST)" && sha256sum oxipq[-_]$(VERSION)[-_]* >SHA256SUMS

.PHONY: $(BUILT)/notices
$(BUILT)/notices:
	@CARGO="$(CARGO)" $(PYTHON) packaging/notices $@

dist-tarball dist-deb: dist-%: all $(BUILT)/notices
	@packaging/dist $* $(BUILT) "$(DIST)"

dist-portable:
	@set -e; for architecture in $(ARCHITECTURES); do \
		built=$$(packaging/portable/build $$architecture); \
		packaging/dist portable "$$built" "$(DIST)" $$architecture; \
	done

dist-wheel: venv
	@set -e; for architecture in $(ARCHITECTURES); do \
		built=$$(packaging/portable/build $$architecture); \
		OXIPQ_WHEEL_BUILT="$$built" OXIPQ_WHEEL_ARCH=$$architecture \
			$(VENV)/bin/hatchling build --target wheel --directory "$(DIST)"; \
	done

# Brings include/ up to date after a change to src/capi.
headers:
	generated=$$(scripts/generated-headers check) && cp -R "$$generated"/. include/

demo:
	$(MAKE) --no-print-directory install PREFIX="$(DEMO)" DESTDIR=
	set -e; for example in requests pipeline; do \
		$(CC) -O2 $(C_WARNINGS) -o "$(DEMO)/$$example" examples/$$example.c \
			$$(PKG_CONFIG_PATH="$(DEMO)/share/pkgconfig" $(PKG_CONFIG) --cflags --libs libpq); \
	done
	$(PYTHON) scripts/with_server.py \
		sh -ec '"$$0/requests" $(REQUESTS); echo; "$$0/pipeline" $(QUERIES)' "$(DEMO)"

# ROWS chooses sections and rows, and BENCH_FLAGS=--help lists the options.
bench: venv
	$(MAKE) --no-print-directory install PREFIX="$(BENCH)/prefix" DESTDIR=
	set -f; PYTHONPATH=scripts:tests $(VENV)/bin/python -m bench --out "$(BENCH)" $(BENCH_FLAGS) $(ROWS)

test: all venv
	$(CARGO) test
	$(PYTEST) -m 'not slow' $(PYTEST_FLAGS)

# Slower: the sweeps and soaks that tests/slow.txt lists.
test-slow: all venv
	$(PYTEST) -m slow $(PYTEST_FLAGS)

# Slower: builds packages, fresh copies of the source, and clients with other build systems.
test-packaging: all venv
	$(VENV)/bin/pytest --profile=$(PROFILE) $(PYTEST_FLAGS) tests/packaging

# Slower still, so CI leaves it out: pip's build from source, and the AArch64 wheel under qemu.
test-wheel-builds: venv
	scripts/setup tests/ports/debian-packages.txt
	$(VENV)/bin/pytest $(PYTEST_FLAGS) tests/packaging/wheel/slow

# Slower: the benchmark's rows at a tiny scale, so that they cannot rot.
test-benchmark: all venv
	$(VENV)/bin/pytest --profile=$(PROFILE) $(PYTEST_FLAGS) tests/benchmark

# Slower: the C programs under Memcheck. Each start costs a second, hence a choice of files.
VALGRIND_TESTS ?= tests/authentication/test_authentication.py tests/encryption/test_tls_client.py \
	$(patsubst %,tests/faults/test_%.py,damaged_replies host_process) \
	tests/integration/test_expbuffer.py \
	$(patsubst %,tests/queries/test_%.py,cancel encoding escape large_objects pipeline queries \
		trace_format) \
	$(patsubst %,tests/results/test_%.py,print report results)
test-valgrind: all venv
	$(PYTEST) $(PYTEST_FLAGS) --valgrind $(VALGRIND_TESTS)

# Fetches real drivers, and runs them on stock libpq and on ours: see CONTRIBUTING.md.
test-drivers: all venv
	scripts/setup tests/drivers/debian-packages.txt
	command -v npm >/dev/null || scripts/setup tests/drivers/debian-packages-node.txt
	$(MAKE) --no-print-directory install PREFIX="$(DRIVERS)/prefix" DESTDIR=
	$(if $(WHEEL),$(MAKE) --no-print-directory dist-wheel ARCHITECTURES=x86_64 DIST="$(DRIVERS)/dist")
	$(MAKE) --no-print-directory --directory=tests/drivers --jobs=2 \
		OUT="$(DRIVERS)" PREFIX="$(DRIVERS)/prefix" CARGO="$(CARGO)" PYTHON="$(PYTHON)"
	DRIVERS="$(DRIVERS)" tests/drivers/loopback-only \
		$(VENV)/bin/pytest tests/drivers --verbose --profile=$(PROFILE) $(PYTEST_FLAGS)

# Builds for other platforms, and tests each. PORTS chooses: see CONTRIBUTING.md.
test-ports:
	scripts/setup scripts/debian-packages.txt tests/ports/debian-packages.txt
	$(MAKE) --no-print-directory venv
	tests/ports/run $(PORTS)

lint: venv
	$(CARGO) fmt --check
	$(CARGO) clippy --all-targets -- -D warnings
	OPENSSL_NO_VENDOR=1 $(CARGO) clippy --features portable -- -D warnings
	$(CARGO) fmt --check --manifest-path fuzz/Cargo.toml
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --target-dir $(CARGO_TARGET_DIR)/fuzz \
		--no-default-features -- -D warnings
	$(CARGO) fmt $(PEER) --check
	$(CARGO) clippy $(PEER) --locked --target-dir "$(BENCH)/peer" -- -D warnings
	$(CC) -fsyntax-only $(C_WARNINGS) -D_GNU_SOURCE -Iinclude -Icapi-tests $(C_SOURCES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	shellcheck $(SHELL_SCRIPTS)

# These three fetch their tools from conda-forge.
check-rust-version:
	rust=$$($(CONDA_FORGE) rust=$(RUST_VERSION)) && RUSTC="$$rust/bin/rustc" \
		"$$rust/bin/cargo" check --locked --target-dir $(CARGO_TARGET_DIR)/rust-version

check-dependencies:
	tool=$$($(CONDA_FORGE) cargo-deny=0.19.0) && \
		"$$tool/bin/cargo-deny" --locked check licenses bans sources

check-workflows:
	tool=$$($(CONDA_FORGE) actionlint=1.7.12) && "$$tool/bin/actionlint" .github/workflows/*.yml

venv: $(VENV)/requirements.txt

$(VENV)/requirements.txt: scripts/requirements.txt
	@echo "Installing into $(VENV):" $$(grep -v '^#' $<)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	cp $< $@

clean:
	$(CARGO) clean
