/* Fills a table of function pointers from a driver's library. */
#ifndef GPU_SYMBOLS_H
#define GPU_SYMBOLS_H

#include <dlfcn.h>
#include <stddef.h>

/* A driver starts threads and registers exit handlers, so it must never be unloaded. */
#define GPU_LIBRARY_FLAGS (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

struct gpu_symbol {
    const char *name; /* NULL ends a list */
    size_t offset;    /* of its pointer in the table */
};

/* Fills in all that the library has, and gives the first name that it lacks, or NULL. */
const char *gpu_find_symbols(void *library, const struct gpu_symbol *symbols, void *table);

#endif
