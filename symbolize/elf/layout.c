#include "symbolize/elf/layout.h"

#include "base/each.h"
#include "base/lower_bound.h"
#include "symbolize/elf/module_private.h"

#include <string.h>
#include <unistd.h>

/* One load of one file: the mappings from its header on. */
typedef struct {
    Mapping first, code;
    Address end;
    bool opened;
    Module *module; /* NULL if it cannot be read */
    uint64_t bias;
} ModuleLoad;

struct Layout {
    Target *target;
    GArray *loads;    /* by address; NULL until asked for */
    GArray *mappings; /* that the loads were read from; it owns their paths */
    GArray *files;
    Module *program; /* kept, as the process may be gone when it is next asked for */
    void *attachment;
    GDestroyNotify free_attachment;
};

Layout *layout_new(Target *target)
{
    Layout *layout = g_new0(Layout, 1);
    layout->target = target;
    layout->files = g_array_new(false, false, sizeof(LoadedFile));
    return layout;
}

void layout_attach(Layout *layout, void *attachment, GDestroyNotify free_attachment)
{
    if (layout->attachment)
        layout->free_attachment(layout->attachment);
    layout->attachment = attachment;
    layout->free_attachment = free_attachment;
}

void *layout_attachment(const Layout *layout)
{
    return layout->attachment;
}

void layout_free(Layout *layout)
{
    if (!layout)
        return;
    layout_attach(layout, NULL, NULL);
    g_clear_pointer(&layout->loads, g_array_unref);
    g_clear_pointer(&layout->mappings, g_array_unref);
    g_array_unref(layout->files);
    g_free(layout);
}

Target *layout_target(const Layout *layout)
{
    return layout->target;
}

static bool is_file(const Mapping *mapping)
{
    return mapping->path[0] == '/' || strcmp(mapping->path, "[vdso]") == 0;
}

/* A live file keeps its inode when it is renamed; a core has only paths. */
static bool same_file(const Mapping *a, const Mapping *b)
{
    return a->device == b->device && a->inode == b->inode && (a->inode != 0 || a->path == b->path);
}

/* lld and mold let several segments start in the file's first page, so offset 0 need not begin a
 * new load. It does after a later page, or after a gap too wide to be alignment. */
static bool continues(const ModuleLoad *load, const Mapping *previous, const Mapping *mapping,
                      uint64_t page)
{
    enum { WIDEST_ALIGNMENT = 2 << 20 };
    if (!same_file(&load->first, mapping))
        return false;
    if (mapping->offset != 0)
        return true;
    return previous->offset == 0 && address_within(previous->end, previous->start, 2 * page + 1) &&
           address_within(mapping->start, previous->end, WIDEST_ALIGNMENT);
}

static void clear_load(void *load)
{
    module_unref(((ModuleLoad *)load)->module);
}

static GArray *find_loads(Target *target)
{
    const uint64_t page = target_page_size(target);
    GArray *loads = g_array_new(false, false, sizeof(ModuleLoad));
    g_array_set_clear_func(loads, clear_load);
    ModuleLoad load = {0};
    const Mapping *previous = NULL;
    EACH (const Mapping, mapping, target_mappings(target)) {
        if (!is_file(mapping))
            continue;
        if (!previous || !continues(&load, previous, mapping, page)) {
            if (load.code.executable)
                g_array_append_val(loads, load);
            load = (ModuleLoad){.first = *mapping};
        }
        if (mapping->executable && !load.code.executable)
            load.code = *mapping;
        load.end = mapping->end;
        previous = mapping;
    }
    if (load.code.executable)
        g_array_append_val(loads, load);
    return loads;
}

/* The last load that starts at or below an address. */
static ModuleLoad *load_below(const GArray *loads, Address address)
{
    const size_t low =
        LOWER_BOUND(i, loads->len, g_array_index(loads, ModuleLoad, i).first.start <= address);
    return low > 0 ? &g_array_index(loads, ModuleLoad, low - 1) : NULL;
}

/* Returns whether any of the old loads has gone. */
static bool carry_over(const GArray *old_loads, GArray *loads)
{
    bool lost = false;
    EACH (const ModuleLoad, old, old_loads) {
        ModuleLoad *load = load_below(loads, old->code.start);
        if (!load || load->first.start != old->first.start ||
            !same_file(&load->first, &old->first)) {
            lost = true;
            if (old->module)
                old->module->former_bias = old->bias;
        } else if (old->module) {
            load->opened = true;
            load->module = module_ref(old->module);
            load->bias = old->bias;
        }
    }
    return lost;
}

static bool read_loads(Layout *layout)
{
    g_autoptr(GArray) old_loads = layout->loads;
    g_autoptr(GArray) old_mappings G_GNUC_UNUSED = layout->mappings;
    layout->mappings = g_array_ref((GArray *)target_mappings(layout->target));
    layout->loads = find_loads(layout->target);
    g_array_set_size(layout->files, 0);
    EACH (const ModuleLoad, load, layout->loads) {
        const LoadedFile file = {load->first.start, load->end, load->first.path};
        g_array_append_val(layout->files, file);
    }
    return old_loads && carry_over(old_loads, layout->loads);
}

bool layout_refresh(Layout *layout)
{
    target_refresh_mappings(layout->target);
    const bool lost = read_loads(layout);
    if (lost) {
        layout_attach(layout, NULL, NULL);
        layout->program = NULL;
    }
    return lost;
}

void layout_release_modules(Layout *layout)
{
    if (!layout->loads)
        return;
    layout_attach(layout, NULL, NULL);
    layout->program = NULL;
    EACH (ModuleLoad, load, layout->loads) {
        module_unref(g_steal_pointer(&load->module));
        load->opened = false;
    }
}

static const GArray *loads_of(Layout *layout)
{
    if (!layout->loads)
        read_loads(layout);
    return layout->loads;
}

const GArray *layout_files(Layout *layout)
{
    loads_of(layout);
    return layout->files;
}

static Module *open_module(Target *target, const ModuleLoad *load)
{
    Module *module = module_opened_before(&load->code);
    if (module)
        return module;
    const int fd = load->code.path[0] == '/' ? target_open_file(target, &load->code) : -1;
    if (fd < 0)
        return load->first.offset == 0 ? module_from_memory(target, &load->first, load->end) : NULL;
    module = module_from_file(fd, load->code.path);
    close(fd);
    return module;
}

/* Code fixes the bias: the first mapping may be a plain copy of the file that lies next to it. */
static bool find_bias(const Module *module, const Mapping *code, uint64_t *bias)
{
    EACH (const Elf64_Phdr, segment, module->segments) {
        const uint64_t first_page = segment->p_offset - segment->p_offset % LARGEST_PAGE_BYTES;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && code->offset >= first_page &&
            code->offset < segment->p_offset + segment->p_filesz) {
            *bias =
                address_value(code->start) - code->offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static Module *module_of(Layout *layout, ModuleLoad *load)
{
    if (load->opened)
        return load->module;
    load->opened = true;
    Module *module = open_module(layout->target, load);
    if (!module || !find_bias(module, &load->code, &load->bias))
        return NULL;
    if (layout->target->live)
        module->seen_in = layout->target->pid;
    return load->module = module_ref(module);
}

/* Whole pages count, as code may be planted in the slack after a segment. */
static bool covers(const Module *module, uint64_t offset)
{
    EACH (const Elf64_Phdr, segment, module->segments) {
        const uint64_t end = segment->p_vaddr + segment->p_memsz;
        /* The heap may start right behind the bss. */
        const uint64_t slack = segment->p_flags & PF_W ? 0 : -end % PAGE_BYTES;
        if (segment->p_type == PT_LOAD && offset < end + slack &&
            offset >= segment->p_vaddr - segment->p_vaddr % PAGE_BYTES)
            return true;
    }
    return false;
}

Place layout_locate(Layout *layout, Address address)
{
    ModuleLoad *load = load_below(loads_of(layout), address);
    Module *module = load ? module_of(layout, load) : NULL;
    if (module && covers(module, address_value(address) - load->bias))
        return (Place){module, address_value(address) - load->bias};
    return (Place){NULL, address_value(address)};
}

Place layout_former_place(Module *module, Address address)
{
    const uint64_t offset = address_value(address) - module->former_bias;
    return module->former_bias && covers(module, offset) ? (Place){module, offset}
                                                         : (Place){NULL, address_value(address)};
}

Address layout_address(Layout *layout, Place place)
{
    if (!place.module)
        return address_of(place.offset);
    const GArray *loads = loads_of(layout);
    EACH (ModuleLoad, load, loads)
        if ((load->opened || strcmp(load->code.path, place.module->path) == 0) &&
            module_of(layout, load) == place.module)
            return address_of(load->bias + place.offset);
    return NULL;
}

Module *layout_program(Layout *layout)
{
    if (!layout->program) {
        const Address entry = address_of(target_auxv(layout->target, AT_ENTRY));
        layout->program = layout_locate(layout, entry).module;
    }
    return layout->program;
}
