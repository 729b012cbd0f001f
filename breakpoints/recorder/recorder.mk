# The recorder runs inside other programs, so the user's flags do not apply to it. It needs -O2:
# its entries must leave by tail calls.
RECORDER := breakpoints/recorder
RECORDER_CFLAGS_x86_64 := -fcf-protection=none
# It has no libgcc to choose atomics, and x18 may hold the program's shadow call stack.
RECORDER_CFLAGS_aarch64 := -mbranch-protection=none -mno-outline-atomics -ffixed-x18
recorder_cflags = -std=gnu11 -I. -Iarch/$1 -O2 -fPIE -ffreestanding -fno-stack-protector \
	-fno-jump-tables -fno-strict-aliasing -fno-asynchronous-unwind-tables -fno-unwind-tables \
	-mgeneral-regs-only -U_FORTIFY_SOURCE $(RECORDER_CFLAGS_$1)
OBJCOPY ?= objcopy

$(BUILD)/recorder.o: $(RECORDER)/in_target.c
	@mkdir -p $(@D)
	$(CC) $(call recorder_cflags,$(ARCH)) $(WARNINGS) -MMD -MP -c -o $@ $<

# The linker for aarch64 cannot write a flat file itself.
$(BUILD)/recorder.bin: $(BUILD)/recorder.o $(RECORDER)/image.ld
	$(LD) -e 0 -T $(RECORDER)/image.ld -o $(BUILD)/recorder.elf $<
	$(OBJCOPY) -O binary $(BUILD)/recorder.elf $@

# The assembler embeds the image, which link-time optimisation would put off until too late.
$(BUILD)/breakpoints/inject/image.o: $(BUILD)/recorder.bin
$(BUILD)/breakpoints/inject/image.o: override CFLAGS += -fno-lto -Wa,-I$(BUILD)
