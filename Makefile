# Targets: all, install, uninstall, deb, portable, unit, test, test-portable, test-kernels,
# test-aarch64, sanitize, fuzz, lint, format, typecheck, bench, clean.
# CC, CFLAGS, CPPFLAGS, LDFLAGS, LDLIBS, PREFIX and DESTDIR mean what they usually do.
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
ARCH ?= $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
BASH_COMPLETION_DIR ?= $(DATADIR)/bash-completion/completions
ZSH_COMPLETION_DIR ?= $(DATADIR)/zsh/site-functions

LIBRARIES := glib-2.0 jansson libdw libelf libunwind-ptrace libunwind-generic zlib libzstd
# One query each, so that a missing library does not hide the others from check-libraries.sh.
library_flags = $(foreach name,$2,$(shell $(PKG_CONFIG) --$1 $(name) 2>/dev/null))
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	-Wwrite-strings -Wvla -Wundef
LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,$(call library_flags,cflags,$(LIBRARIES)))
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE -I. -Iarch/$(ARCH) -pthread $(WARNINGS) $(LIBRARY_CFLAGS)
DECODER_LIBS_x86_64 := -lZydis
PROJECT_LIBS := -pthread $(call library_flags,libs,$(LIBRARIES)) $(DECODER_LIBS_$(ARCH)) -liberty -lm
LINK = $(CC) $(CFLAGS) -Wl,--as-needed $(LDFLAGS) -o $@ $(filter-out %.a,$^) $(filter %.a,$^) \
	$(PROJECT_LIBS) $(LDLIBS)

# Lowest first: a layer includes only itself and those before it. docs/architecture.md has a map.
LAYERS := base arch tracee symbolize analysis report runtimes breakpoints history run hangs \
	checkers supervisor cli
FOLDERS := $(filter-out arch,$(LAYERS)) arch/$(ARCH)
# in_target.c is the recorder, which has a build of its own.
SOURCES := $(filter-out cli/main.c %/in_target.c,\
	$(wildcard arch/*.c $(FOLDERS:=/*.c) $(FOLDERS:=/*/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c tests/unit/$(ARCH)/*_test.c))
# The fuzz targets make up x86-64 registers and cores.
UNIT_TESTS := $(filter-out $(if $(filter x86_64,$(ARCH)),,%/garbage_test),$(UNIT_TESTS))

all: $(BUILD)/dlwatch

include breakpoints/recorder/recorder.mk
include scripts/lint.mk
include scripts/portable/portable.mk
include tests/sanitize/sanitize.mk
include tests/fuzz/fuzz.mk
include tests/guest/aarch64.mk

$(BUILD)/dlwatch: $(BUILD)/cli/main.o $(BUILD)/libdlwatch.a
	$(LINK)

$(BUILD)/libdlwatch.a: $(OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(BUILD)/build-libraries.found
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(patsubst %,$(BUILD)/%-libraries.found,build test portable): $(BUILD)/%-libraries.found:
	@PKG_CONFIG='$(PKG_CONFIG)' scripts/check-libraries.sh $* $(CC) $(LIBRARY_CFLAGS) $(CPPFLAGS) $(CFLAGS)
	@mkdir -p $(@D) && touch $@

$(UNIT_TESTS:=.o): | $(BUILD)/test-libraries.found

$(UNIT_TESTS): %: %.o $(BUILD)/libdlwatch.a
	$(LINK) $(call library_flags,libs,check)

unit: $(UNIT_TESTS)
	status=0; for test in $^; do $$test || status=1; done; exit $$status

test bench: export DLWATCH = $(abspath $(BUILD)/dlwatch)

test: all unit
	./run_tests.sh --probe=auto
	./run_tests.sh --probe=trap
	python3 tests/e2e/run.py

# For example: make bench BENCH='overhead --shapes flat,bank --runs 5'
bench: all
	python3 bench/run.py --build $(BUILD)/bench $(BENCH)

# Calls $1 with the mode, source and destination of each installed file.
define each_installed
$(call $1,755,$(BUILD)/dlwatch,$(DESTDIR)$(BINDIR)/dlwatch)
$(call $1,644,man/dlwatch.1,$(DESTDIR)$(MANDIR)/man1/dlwatch.1)
$(call $1,644,completions/dlwatch.bash,$(DESTDIR)$(BASH_COMPLETION_DIR)/dlwatch)
$(call $1,644,completions/_dlwatch,$(DESTDIR)$(ZSH_COMPLETION_DIR)/_dlwatch)
endef
install_file = install -D -m $1 $2 "$3"
remove_file = $(RM) "$3"

install: all
	$(call each_installed,install_file)

uninstall:
	$(call each_installed,remove_file)

deb:
	+scripts/build-deb.sh $(BUILD)

clean:
	$(RM) -r $(BUILD)
	$(MAKE) -s -C tests clean

.PHONY: all unit test bench install uninstall deb clean
.DELETE_ON_ERROR:
-include $(wildcard $(BUILD)/*.d $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/tests/*/*/*.d)
