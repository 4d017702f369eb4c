/* What must hold of a plugin's file before the system's loader sees it. */
#ifndef GPUMEM_LOADER_INSPECT_H
#define GPUMEM_LOADER_INSPECT_H

#include <gpumem/status.h>

/* `path` is absolute. A failure is PLUGIN, with the cause alone. */
gpumem_status inspect_plugin_file(const char *path);

#endif
