# The 30-program suite. ../run_tests.sh runs it under dlwatch; run_all runs it without.
OUT ?= .
LIMIT := 5

# The user's CFLAGS are for dlwatch. These programs keep every frame that a report should name.
SUITE_CFLAGS ?= -O0 -g -Wall -Wextra -Wno-unused-parameter

NAMES := $(sort $(basename $(wildcard test_[0-9][0-9].c)))
PROGRAMS := $(NAMES:%=$(OUT)/%)

all: $(PROGRAMS)

$(PROGRAMS): $(OUT)/%: %.c suite.h
	$(CC) -std=gnu11 -pthread $(SUITE_CFLAGS) -o $@ $<

run_all: all
	@for name in $(NAMES); do \
	    timeout --foreground $(LIMIT) $(OUT)/$$name; status=$$?; \
	    case $$status in \
	        0) result=finished;; 124) result="hung for $(LIMIT) s";; *) result="status $$status";; \
	    esac; \
	    printf '%s  %-14s%s\n' $$name "$$result" "$$(grep -o 'Expected: .*' $$name.c)"; \
	done

clean:
	$(RM) $(PROGRAMS)

.PHONY: all run_all clean
