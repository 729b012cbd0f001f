# make sanitize: the unit and black-box tests, with dlwatch built under ASan and UBSan.
# For some of the black-box tests alone: make sanitize-e2e E2E='hardship look'
SANITIZER_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize-recover=all
SANITIZED := $(BUILD)/sanitize
MAKE_SANITIZED = $(MAKE) BUILD=$(SANITIZED) CFLAGS='$(SANITIZER_CFLAGS)' WITH_SANITIZERS=yes

ifdef WITH_SANITIZERS
$(BUILD)/dlwatch: $(BUILD)/tests/sanitize/settings.o
endif

# Before 2.76, GLib's own allocator would hide its containers from ASan.
sanitize-unit: export G_SLICE = always-malloc

sanitize: sanitize-unit
	+$(MAKE) sanitize-e2e

sanitize-unit:
	+$(MAKE_SANITIZED) unit

sanitize-e2e:
	+$(MAKE_SANITIZED) all
	DLWATCH=$(abspath $(SANITIZED)/dlwatch) python3 tests/e2e/run.py $(E2E)

.PHONY: sanitize sanitize-unit sanitize-e2e
