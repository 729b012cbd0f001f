/* A Layout knows which modules a target has loaded, and where. It opens a file only when asked
 * about it, and holds a reference to each module that it has opened. */
#pragma once

#include "symbolize/elf/module.h"
#include "tracee/target.h"

typedef struct Layout Layout;

typedef struct {
    Address start, end;
    const char *path;
} LoadedFile;

/* Reads nothing yet. The target must outlive the layout. */
Layout *layout_new(Target *target);
void layout_free(Layout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layout, layout_free)
Target *layout_target(const Layout *layout);

/* Rereads the mappings, and returns whether a file that was loaded has gone or moved. */
bool layout_refresh(Layout *layout);

/* For a process that has ended: drops the references to modules. One that is asked about is opened
 * again, if its file is still there. */
void layout_release_modules(Layout *layout);

/* The LoadedFiles that contain code, by address; valid until the next refresh. */
const GArray *layout_files(Layout *layout);
/* Covers a module's data and bss as well as its code. Never refreshes by itself. */
Place layout_locate(Layout *layout, Address address);
/* The place that an address had in a module when that was last unloaded from a process that lived
 * on. The module is NULL if it did not cover the address. */
Place layout_former_place(Module *module, Address address);
/* The reverse of layout_locate(); NULL if that module is not loaded here. */
Address layout_address(Layout *layout, Place place);
/* The main executable; NULL if it cannot be read. */
Module *layout_program(Layout *layout);

/* The unwinder's cache. It is freed with the layout, and when a refresh finds a file gone. */
void layout_attach(Layout *layout, void *attachment, GDestroyNotify free_attachment);
void *layout_attachment(const Layout *layout);
