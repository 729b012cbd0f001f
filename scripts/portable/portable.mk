# make portable: the ordinary objects, linked into one static file, with its licences beside it.
PORTABLE := $(BUILD)/portable
PORTABLE_PARTS := $(BUILD)/portable-parts
PORTABLE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard scripts/portable/*.c))
# Debian has no libZydis.a, so this is built from the source of the installed version.
STATIC_ZYDIS := $(if $(filter -lZydis,$(PROJECT_LIBS)),$(PORTABLE_PARTS)/libZydis.a)
WRAPPED := dlopen getpwuid getpwuid_r getpwnam_r
# libdw's archive calls libbz2, which pkg-config may leave out.
PORTABLE_LIBS = $(shell $(PKG_CONFIG) --static --libs $(LIBRARIES)) $(PROJECT_LIBS) -lbz2

portable: $(PORTABLE)/dlwatch

$(PORTABLE)/dlwatch: $(BUILD)/cli/main.o $(PORTABLE_OBJECTS) \
		$(PORTABLE_PARTS)/libc_exports.o $(BUILD)/libdlwatch.a $(STATIC_ZYDIS) \
		| $(BUILD)/portable-libraries.found
	$(RM) -r $(@D) && mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -static -s $(WRAPPED:%=-Wl,--wrap=%) \
		-Wl,--gc-sections,-Map=$(PORTABLE_PARTS)/link.map -o $@ $^ \
		-Wl,--start-group $(filter-out -lZydis,$(PORTABLE_LIBS)) $(LDLIBS) -Wl,--end-group
	cp LICENSE $(@D)
	scripts/collect-licences.sh $(PORTABLE_PARTS)/link.map $(@D)/licences

$(PORTABLE_PARTS)/libZydis.a: | $(BUILD)/portable-libraries.found
	scripts/portable/fetch-source.sh libzydis-dev $(@D)/zydis
	cd $(@D)/zydis && $(CC) -O2 -DNDEBUG -DZYDIS_STATIC_BUILD -Iinclude -Isrc -c src/*.c
	$(AR) rcs $@ $(@D)/zydis/*.o

$(PORTABLE_PARTS)/libc_exports.o: scripts/portable/list-exports.sh
	@mkdir -p $(@D)
	$< "$$($(CC) -print-file-name=libc.so.6)" >$(@:.o=.c)
	$(CC) -c -o $@ $(@:.o=.c)

test-portable test-kernels: export DLWATCH = $(abspath $(PORTABLE)/dlwatch)

test-portable: portable
	python3 tests/e2e/run.py --folder tests/portable

test-kernels: portable
	scripts/install-packages.sh kernels
	tests/kernels/run.sh $(PARTS)

.PHONY: portable test-portable test-kernels
