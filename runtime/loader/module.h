/* Shared objects, through libltdl. It has no locks, so callers hold the setup lock. */
#ifndef GPUMEM_LOADER_MODULE_H
#define GPUMEM_LOADER_MODULE_H

#include <gpumem/plugin.h>

typedef const gpumem_plugin *plugin_entry(const gpumem_services *services);

/* Loads the plugin at an absolute path for the life of the process. A failure is PLUGIN, with the
 * cause alone. */
gpumem_status module_load(const char *path, plugin_entry **out);

#endif
