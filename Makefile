# Where `make install` puts things. The default never displaces the system's libpq.
PREFIX ?= /opt/oxipq
# release or debug.
PROFILE ?= release
# Two more settings go to the demo and the tests through the environment:
#   PG18=prefix    the PostgreSQL 18 to use, in place of fetching conda-forge's
#   DSN=conninfo   a server for `make demo`, in place of a throwaway one

CARGO ?= cargo
CARGO_TARGET_DIR ?= target
PYTHON ?= python3
PKG_CONFIG ?= pkg-config

LIBPQ_VERSION := $(shell sed -n 's/^.define PG_VERSION "\(.*\)"/\1/p' include/pg_config.h)
CARGO_BUILD := $(CARGO) build --profile $(PROFILE:debug=dev)
BUILT := $(CARGO_TARGET_DIR)/$(PROFILE)
PROGRAMS := $(wildcard bin/*)
HEADERS := $(wildcard include/*.h include/*/*.h)
DEST := $(DESTDIR)$(PREFIX)
DEMO := $(abspath $(CARGO_TARGET_DIR))/demo
VENV := $(CARGO_TARGET_DIR)/venv
C_WARNINGS := -Wall -Wextra -Werror
C_SOURCES = $(shell find capi-tests examples -name '*.c')
SHELL_SCRIPTS = $(shell grep -rIlE '^.!.*\b(ba)?sh$$' .ci bin scripts)

.PHONY: all install headers demo test lint venv clean

all:
	$(CARGO_BUILD)

install: all
	install -D -m 755 "$(BUILT)/liboxipq.so" "$(DEST)/lib/libpq.so.5"
	ln -sf libpq.so.5 "$(DEST)/lib/libpq.so"
	install -D -m 755 -t "$(DEST)/bin" $(PROGRAMS)
	for header in $(HEADERS); do install -D -m 644 $$header "$(DEST)/$$header" || exit; done
	sed 's/@VERSION@/$(LIBPQ_VERSION)/' pkgconfig/libpq.pc.in \
		| install -D -m 644 /dev/stdin "$(DEST)/lib/pkgconfig/libpq.pc"

# Brings include/ up to date after a change to src/capi.
headers:
	generated=$$(scripts/generated-headers check) && cp "$$generated"/*.h include/

demo:
	$(MAKE) --no-print-directory install PREFIX="$(DEMO)" DESTDIR=
	$(CC) -O2 $(C_WARNINGS) -o "$(DEMO)/pipeline" examples/pipeline.c \
		$$(PKG_CONFIG_PATH="$(DEMO)/lib/pkgconfig" $(PKG_CONFIG) --cflags --libs libpq) \
		-Wl,-rpath,"$(DEMO)/lib"
	$(PYTHON) scripts/with_server.py "$(DEMO)/pipeline" $(QUERIES)

test: all venv
	$(CARGO) test
	$(VENV)/bin/pytest --profile=$(PROFILE) $(PYTEST_FLAGS)

lint: venv
	$(CARGO) fmt --check
	$(CARGO) clippy --all-targets -- -D warnings
	$(CC) -fsyntax-only $(C_WARNINGS) -D_GNU_SOURCE -Iinclude -Icapi-tests $(C_SOURCES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	shellcheck $(SHELL_SCRIPTS)

venv: $(VENV)/requirements.txt

$(VENV)/requirements.txt: scripts/requirements.txt
	@echo "Installing into $(VENV):" $$(grep -v '^#' $<)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	cp $< $@

clean:
	$(CARGO) clean
