# Fetches the drivers and builds them against an installed tree. `make test-drivers` sets:
#   OUT     where everything goes
#   PREFIX  the installed tree

export PATH := $(PREFIX)/bin:$(PATH)
export PKG_CONFIG_PATH := $(PREFIX)/lib/pkgconfig

PIP := $(OUT)/venv/bin/pip --quiet --disable-pip-version-check --no-cache-dir
NODE_PREFIX = $(shell node --print 'path.resolve(process.execPath, "../..")')

.PHONY: all diesel

all: $(OUT)/python.done diesel $(OUT)/node.done $(OUT)/pqxx $(OUT)/pgbouncer/pgbouncer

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
