# Fetches the drivers and builds them against an installed tree. `make test-drivers` sets:
#   OUT     where everything goes
#   PREFIX  the installed tree
#   WHEEL   if not empty, $(OUT)/dist has the Python wheel

export PATH := $(PREFIX)/bin:$(PATH)
export PKG_CONFIG_PATH := $(PREFIX)/lib/pkgconfig

PIP := $(OUT)/venv/bin/pip --quiet --disable-pip-version-check --no-cache-dir
NODE_PREFIX = $(shell node --print 'path.resolve(process.execPath, "../..")')

.PHONY: all diesel wheel

all: $(OUT)/python.done diesel $(OUT)/node.done $(OUT)/pqxx $(OUT)/pgbouncer/pgbouncer
all: $(if $(WHEEL),wheel)

# Unoptimised, psycopg's C module compiles several times faster.
$(OUT)/python.done: requirements.txt source-distributions.txt
	rm -rf $(OUT)/venv $(OUT)/sources
	$(PYTHON) -m venv $(OUT)/venv
	CFLAGS='-O0 -g0' $(PIP) install --requirement requirements.txt
	DISABLE_SQLALCHEMY_CEXT=1 \
		$(PIP) download --no-deps --requirement source-distributions.txt --dest $(OUT)/sources
	cd $(OUT)/sources && for archive in *.tar.gz; do \
		tar --extract --no-same-owner --strip-components=1 --one-top-level="$${archive%-*}" \
			--file "$$archive" || exit; \
	done
	CFLAGS='-O0 -g0' $(PIP) install $(OUT)/sources/psycopg2
	touch $@

# A second environment, which has the wheel and sees the first one's packages.
wheel: $(OUT)/python.done $(OUT)/binary.done
	$(PYTHON) -m venv --clear --without-pip $(OUT)/wheel
	$(PIP) --python $(OUT)/wheel/bin/python install --no-index --find-links $(OUT)/dist oxipq
	cd $(OUT)/wheel/lib/*/site-packages && echo $(OUT)/venv/lib/*/site-packages >drivers.pth

$(OUT)/binary.done: binary-wheels.txt $(OUT)/python.done
	rm -rf $(OUT)/binary
	$(PIP) install --no-deps --requirement $< --target $(OUT)/binary
	touch $@

# Without nodedir, node-gyp would download the headers that came with Node.js.
$(OUT)/node.done: package.json
	rm -rf $(OUT)/node
	install -D -m 644 $< $(OUT)/node/$<
	cd $(OUT)/node && npm install --ignore-scripts --no-audit --no-fund --loglevel=error
	cd $(OUT)/node/node_modules/libpq && npm_config_nodedir=$(NODE_PREFIX) npm run --silent pretest
	touch $@

$(OUT)/pqxx: programs/pqxx.cpp
	$(CXX) -std=c++17 -Wall -Wextra -Werror -o $@ $< -lpqxx

$(OUT)/pgbouncer/pgbouncer: newer-pgbouncer
	./newer-pgbouncer $(@D)

diesel:
	$(CARGO) build --quiet --locked --manifest-path programs/diesel/Cargo.toml --target-dir $(OUT)/diesel
