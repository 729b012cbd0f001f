/* Reads Java objects. The collector may be moving them, so any answer may be missing. Every
 * function accepts a NULL object. */
#pragma once

#include "runtimes/hotspot.h"

typedef struct JavaHeap JavaHeap;

/* `vm` must outlive it. */
JavaHeap *java_heap_open(const Hotspot *vm);
void java_heap_free(JavaHeap *heap);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JavaHeap, java_heap_free)

/* The object that a full-width pointer of the JVM's own, at this address, refers to. */
Address java_root(const JavaHeap *heap, Address slot);
/* Such as "java.util.Map$Entry"; the caller frees it. */
char *java_class_name(const JavaHeap *heap, Address object);

/* These read a field by name. If a subclass hides it, the superclass's is taken. */
Address java_object_field(const JavaHeap *heap, Address object, const char *name);
uint32_t java_int_field(const JavaHeap *heap, Address object, const char *name);

/* The start of a String, in UTF-8; the caller frees it. */
char *java_string(const JavaHeap *heap, Address string);
