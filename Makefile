BUILD ?= build
CFLAGS ?= -O2 -g

LIBRARIES := glib-2.0 jansson libdw libelf libunwind-ptrace libunwind-generic
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	-Wwrite-strings -Wvla -Wundef
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE -I. -pthread $(WARNINGS) \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
PROJECT_LIBS := -pthread $(shell pkg-config --libs $(LIBRARIES)) -lZydis -liberty -lm

LAYERS := base tracee symbolize breakpoints waits analysis report supervisor
SOURCES := $(filter-out supervisor/main.c,$(wildcard $(LAYERS:=/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

all: $(BUILD)/dlwatch

include $(wildcard breakpoints/recorder/recorder.mk)

$(BUILD)/dlwatch: $(BUILD)/supervisor/main.o $(BUILD)/libdlwatch.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PROJECT_LIBS)

$(BUILD)/libdlwatch.a: $(OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(UNIT_TESTS): %: %.o $(BUILD)/libdlwatch.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PROJECT_LIBS) $(shell pkg-config --libs check)

unit: $(UNIT_TESTS)
	set -e; for test in $^; do $$test; done

clean:
	$(RM) -r $(BUILD)

.PHONY: all unit clean
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
