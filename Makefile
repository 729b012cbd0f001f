# Targets: all, install, uninstall, deb, unit, test, sanitize, fuzz, lint, format, typecheck,
# bench, clean.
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
PROJECT_LIBS := -pthread $(call library_flags,libs,$(LIBRARIES)) -lZydis -liberty -lm
LINK = $(CC) $(CFLAGS) -Wl,--as-needed $(LDFLAGS) -o $@ $(filter-out %.a,$^) $(filter %.a,$^) \
	$(PROJECT_LIBS) $(LDLIBS)

# Lowest first: a layer includes only itself and those before it. docs/architecture.md has a map.
LAYERS := base arch tracee symbolize analysis report runtimes breakpoints history run hangs \
	checkers supervisor cli
FOLDERS := $(filter-out arch,$(LAYERS)) arch/$(ARCH)
# in_target.c is the recorder, which has a build of its own.
SOURCES := $(filter-out cli/main.c %/in_target.c,$(wildcard $(FOLDERS:=/*.c) $(FOLDERS:=/*/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

all: $(BUILD)/dlwatch

include breakpoints/recorder/recorder.mk
include scripts/lint.mk
include tests/sanitize/sanitize.mk
include tests/fuzz/fuzz.mk

$(BUILD)/dlwatch: $(BUILD)/cli/main.o $(BUILD)/libdlwatch.a
	$(LINK)

$(BUILD)/libdlwatch.a: $(OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(BUILD)/build-libraries.found
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/build-libraries.found $(BUILD)/test-libraries.found: $(BUILD)/%-libraries.found:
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
-include $(wildcard $(BUILD)/*.d $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
