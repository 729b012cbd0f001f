/* A Layout knows which modules a target has loaded, and where. It opens a file only when asked
 * about it. */
#pragma once

#include "symbolize/elf/module.h"
#include "tracee/target.h"

typedef struct Layout Layout;

typedef struct {
    Address start, end;
    const char *path; /* interned */
} LoadedFile;

/* Reads nothing yet. The target must outlive the layout. */
Layout *layout_new(Target *target);
void layout_free(Layout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layout, layout_free)
Target *layout_target(const Layout *layout);

/* Rereads the mappings, and returns whether a file that was loaded has gone or moved. */
bool layout_refresh(Layout *layout);

/* The LoadedFiles that contain code, by address; valid until the next refresh. */
const GArray *layout_files(Layout *layout);
/* Covers a module's data and bss as well as its code. Never refreshes by itself. */
Place layout_locate(Layout *layout, Address address);
/* The reverse; NULL if that module is not loaded here. */
Address layout_address(Layout *layout, Place place);
/* The main executable; NULL if it cannot be read. */
Module *layout_program(Layout *layout);

/* The unwinder's cache. It is freed with the layout, and when a refresh finds a file gone. */
void layout_attach(Layout *layout, void *attachment, GDestroyNotify free_attachment);
void *layout_attachment(const Layout *layout);
