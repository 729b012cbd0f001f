# Cross-builds dlwatch for aarch64 and tests it in an emulated guest. tests/guest/test-aarch64.sh
# says what AARCH64 can ask for: make test-aarch64 AARCH64='hangs*core'
test-aarch64:
	+set -f; tests/guest/test-aarch64.sh $(BUILD)/aarch64 $(AARCH64)

.PHONY: test-aarch64
