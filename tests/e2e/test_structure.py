"""Each rule of scripts/check_structure.py, on a tiny tree that breaks it and on its lookalike."""
from building import ROOT
from harness import EndToEnd, for_each

HEADERS = ("base/low.h", "breakpoints/probes.h", "breakpoints/patch/sites.h", "cli/high.h",
           "tests/rig.h")
PROCESSOR_CODE = {
    "member": "return registers->rip;",
    "system_call": "return registers.orig_rax;",
    "thread_pointer": "return registers.fs_base;",
    "dwarf": "return values[DWARF_RBX];",
    "context": "return gregs[REG_RIP];",
    "libunwind": "return UNW_X86_64_CFA;",
    "decoder": "ZydisDecoderInit(&decoder);",
    "decoder_header": "#include <Zydis/Zydis.h>",
    "assembly": '__asm__ volatile("nop; mov %%rsp, %0" : "=r"(value));',
    "segment": '__asm__("mov %%fs:0, %0" : "=r"(value));',
    "constraint": '__asm__("syscall" : "=a"(value));',
    "after_a_quote": "return c == '\"' ? registers->rsp : \"/*\";",
}
PORTABLE_CODE = """/* On x86-64 this is ->rip,
 * or DWARF_RBX. */
// Zydis decodes it.
int strip = values[DWARF_SP] + values[DWARF_FP] + values[DWARF_PC] + 0x30 + ripe %ax;
const char *text = "rip", *letter = "a";
__asm__ volatile("" : "+r"(strip) : : "memory");
__asm__(".incbin \\"recorder.bin\\"");
"""


def calling(name, *callees):
    return "".join(f"void {callee}(void);" for callee in callees) + \
        f"void {name}(void) {{ {''.join(f'{callee}();' for callee in callees)} }}"


class Structure(EndToEnd):
    def check(self, files, linked=False):
        for name, text in (dict.fromkeys(HEADERS, "") | files).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.write(name, text + "\n")
        sources = list(files) if linked else []
        for source in sources:
            self.prepare("cc", "-c", source, "-o", source.replace(".c", ".o"))
        return self.execute(ROOT / "scripts/check_structure.py", "--build=.",
                            "--layers=base arch breakpoints cli", *sources)

    def expect_fault(self, run, names):
        self.assertEqual(run.status, 1)
        self.expect_names(run.stderr, names)

    def expect_quiet(self, run):
        self.assertEqual((run.status, run.stderr), (0, ""))

    def test_cycle_of_three(self):
        run = self.check({"base/a.c": calling("a", "b"), "base/b.c": calling("b", "c"),
                          "base/c.c": calling("c", "a"), "base/d.c": calling("d", "a")}, True)
        self.expect_fault(run, "cycle base/a.c base/b.c base/c.c")
        self.assertNotIn("base/d.c", run.stderr)

    def test_cycle_of_two(self):
        private_c = "static void c(void) {} void (*pointer)(void) = c;"
        self.expect_quiet(self.check({"base/a.c": calling("a", "b") + private_c,
                                      "base/b.c": calling("b", "a"),
                                      "base/c.c": calling("c", "a", "b")}, True))

    @for_each('"cli/high.h"', '"../cli/high.h"', "<tests/rig.h>")
    def test_include_against_the_order(self, header):
        run = self.check({"base/a.h": f"/*\n*/\n#include {header}"})
        self.expect_fault(run, "base/a.h:3 LAYERS " + header.strip('"<>./'))

    def test_include_with_the_order(self):
        self.expect_quiet(self.check({
            "cli/a.c": '#include "base/low.h"\n#include "cli/high.h"\n#include <sys/wait.h>',
            "base/a.c": '/*\n#include "cli/high.h"\n*/'}))

    def test_private_header(self):
        run = self.check({"cli/a.c": '#include "breakpoints/patch/sites.h"'})
        self.expect_fault(run, "cli/a.c:1 breakpoints/patch/sites.h breakpoints/probes.h")

    def test_public_header(self):
        private = '#include "breakpoints/patch/sites.h"'
        self.expect_quiet(self.check({"cli/a.c": '#include "breakpoints/probes.h"',
                                      "breakpoints/a.c": private, "tests/a.c": private}))

    @for_each(*PROCESSOR_CODE)
    def test_processor_outside_arch(self, kind):
        run = self.check({"base/new_x86_64.c": "\n" + PROCESSOR_CODE[kind]})
        self.expect_fault(run, "base/new_x86_64.c:2 arch")

    def test_processor_in_arch_or_in_words(self):
        self.expect_quiet(self.check({"arch/x86_64/a.c": "\n".join(PROCESSOR_CODE.values()),
                                      "base/a.c": PORTABLE_CODE}))
