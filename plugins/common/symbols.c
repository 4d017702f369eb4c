/* Fills a table of function pointers from a driver's library. */
#include "symbols.h"

#include <string.h>

const char *gpu_find_symbols(void *library, const struct gpu_symbol *symbols, void *table)
{
    const char *missing = NULL;
    for (; symbols->name; symbols++) {
        void *function = dlsym(library, symbols->name);
        memcpy((char *)table + symbols->offset, &function, sizeof function);
        missing = missing || function ? missing : symbols->name;
    }
    return missing;
}
