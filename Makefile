# Where `make install` puts things. The default never displaces the system's libpq.
PREFIX ?= /opt/oxipq
# release or debug.
PROFILE ?= release

CARGO ?= cargo
CARGO_TARGET_DIR ?= target

LIBPQ_VERSION := 18.6
CARGO_BUILD := $(CARGO) build --profile $(PROFILE:debug=dev)
BUILT := $(CARGO_TARGET_DIR)/$(PROFILE)
HEADERS := $(wildcard include/*.h include/*/*.h)
DEST := $(DESTDIR)$(PREFIX)

.PHONY: all install headers

all:
	$(CARGO_BUILD)

install: all
	install -D -m 755 "$(BUILT)/liboxipq.so" "$(DEST)/lib/libpq.so.5"
	ln -sf libpq.so.5 "$(DEST)/lib/libpq.so"
	for header in $(HEADERS); do install -D -m 644 $$header "$(DEST)/$$header" || exit; done
	sed 's/@VERSION@/$(LIBPQ_VERSION)/' pkgconfig/libpq.pc.in \
		| install -D -m 644 /dev/stdin "$(DEST)/lib/pkgconfig/libpq.pc"

# Brings include/ up to date after a change to src/capi.
headers:
	generated=$$(scripts/generated-headers) && cp "$$generated"/*.h include/
