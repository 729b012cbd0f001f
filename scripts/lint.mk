# lint, format and typecheck. Only lint-structure needs anything built.
files = $(sort $(shell find $1 -type f \( $(foreach name,$2,-name '$(name)' -o) -false \)))
PRODUCT_DIRS = $(wildcard $(LAYERS))
ALL_DIRS = $(PRODUCT_DIRS) $(wildcard tests bench scripts completions)
FORMATTED = $(call files,$(ALL_DIRS),*.c *.h *.cpp *.hpp)
IN_PARALLEL = --no-print-directory --silent --keep-going --output-sync \
	$(if $(findstring jobserver,$(MAKEFLAGS)),,-j $(shell nproc))

STRICT_WARNINGS := -Werror -Wimplicit-fallthrough -Wmissing-declarations -Wold-style-definition \
	-Wpointer-arith -Wredundant-decls -Wnested-externs -Wbad-function-cast -Wfloat-conversion

CHECKED_CFLAGS = $(PROJECT_CFLAGS)
# Distributions fortify the C library, which adds warnings of its own.
FORTIFIED := -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
# The recorder is checked as it is built: freestanding.
tidy/%/in_target.c typecheck/%/in_target.c: CHECKED_CFLAGS = $(RECORDER_CFLAGS) $(WARNINGS)
typecheck/%/in_target.c: FORTIFIED :=

lint:
	@$(MAKE) $(IN_PARALLEL) lint-format lint-shell lint-python lint-manual lint-structure \
		$(addprefix tidy/,$(call files,$(ALL_DIRS),*.c *.cpp))

format:
	@clang-format -i $(FORMATTED)

lint-format:
	clang-format --dry-run --Werror $(FORMATTED)

lint-shell:
	shellcheck run_tests.sh .ci/run $(call files,$(ALL_DIRS),*.sh *.bash)
	zsh -n completions/_dlwatch

lint-python:
	flake8 $(ALL_DIRS)

lint-manual:
	! groff -man -ww -z man/dlwatch.1 2>&1 | grep .

lint-structure: $(OBJECTS) $(BUILD)/cli/main.o
	@scripts/check_structure.py --layers '$(LAYERS)' --build $(BUILD) $(SOURCES) cli/main.c

# One file alone: make tidy/base/error.c
TIDY = @found=$$(clang-tidy --quiet $< -- $1 2>&1) || { echo "$$found"; exit 1; }

tidy/%.c: %.c
	$(call TIDY,$(filter-out $(WARNINGS),$(CHECKED_CFLAGS)))

tidy/%.cpp: %.cpp
	$(call TIDY,-std=gnu++20 -pthread $(LIBRARY_CFLAGS) \
		$(patsubst -I%,-isystem %,$(call library_flags,cflags,python3)))

typecheck:
	@$(MAKE) $(IN_PARALLEL) typecheck-python \
		$(addprefix typecheck/,$(call files,$(PRODUCT_DIRS),*.c))

typecheck/%.c: %.c
	$(foreach compiler,gcc clang,$(compiler) -fsyntax-only $(CHECKED_CFLAGS) $(STRICT_WARNINGS) \
		$(FORTIFIED) $< &&) true

typecheck-python:
	mypy --strict --cache-dir=/dev/null $(call files,$(filter-out tests,$(ALL_DIRS)),*.py)

.PHONY: lint format lint-format lint-shell lint-python lint-manual lint-structure typecheck \
	typecheck-python
