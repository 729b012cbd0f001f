# The recorder runs inside other programs, so the user's flags do not apply to it. It needs -O2:
# its entries must leave by tail calls.
RECORDER := breakpoints/recorder
RECORDER_CFLAGS := -std=gnu11 -I. -Iarch/$(ARCH) -O2 -fPIE -ffreestanding -fno-stack-protector -fno-jump-tables \
	-fno-strict-aliasing -fcf-protection=none -fno-asynchronous-unwind-tables \
	-mgeneral-regs-only -U_FORTIFY_SOURCE

$(BUILD)/recorder.o: $(RECORDER)/in_target.c
	@mkdir -p $(@D)
	$(CC) $(RECORDER_CFLAGS) $(WARNINGS) -MMD -MP -c -o $@ $<

$(BUILD)/recorder.bin: $(BUILD)/recorder.o $(RECORDER)/image.ld
	$(LD) -e 0 -T $(RECORDER)/image.ld --oformat binary -o $@ $<

# The assembler embeds the image, which link-time optimisation would put off until too late.
$(BUILD)/breakpoints/inject/image.o: $(BUILD)/recorder.bin
$(BUILD)/breakpoints/inject/image.o: override CFLAGS += -fno-lto -Wa,-I$(BUILD)
