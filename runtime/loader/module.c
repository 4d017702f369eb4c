/* Shared objects, through libltdl. */
#include "loader/module.h"

#include "base/error.h"
#include "loader/inspect.h"

#include <dlfcn.h>
#include <ltdl.h>
#include <stdbool.h>

/* There is no lt_dlexit to match: a driver must never be unloaded. */
static gpumem_status start_libltdl(void)
{
    static bool started;
    if (!started && lt_dlinit() != 0)
        return FAIL(GPUMEM_ERROR_PLUGIN, "libltdl cannot start: %s", lt_dlerror());
    started = true;
    return GPUMEM_OK;
}

static lt_dlhandle open_privately(const char *path)
{
    lt_dladvise advice;
    if (lt_dladvise_init(&advice) != 0)
        return NULL;
    lt_dlhandle module = lt_dladvise_local(&advice) == 0 ? lt_dlopenadvise(path, advice) : NULL;
    lt_dladvise_destroy(&advice);
    return module;
}

gpumem_status module_load(const char *path, plugin_entry **out)
{
    gpumem_status status = start_libltdl();
    if (!status)
        status = inspect_plugin_file(path);
    if (status)
        return status;
    /* libltdl reports every failure as "file not found", and binds lazily, so that a missing symbol
     * would end the process at its first call. The system's loader goes first for both reasons. */
    void *bound = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!bound)
        return FAIL(GPUMEM_ERROR_PLUGIN, "it cannot be loaded: %s", dlerror());
    lt_dlhandle module = open_privately(path);
    dlclose(bound);
    if (!module)
        return FAIL(GPUMEM_ERROR_PLUGIN, "libltdl cannot load it: %s", lt_dlerror());
    *out = (plugin_entry *)lt_dlsym(module, "gpumem_plugin_entry");
    if (*out)
        return GPUMEM_OK;
    lt_dlclose(module);
    return FAIL(GPUMEM_ERROR_PLUGIN, "it is not a plugin: it does not export gpumem_plugin_entry");
}
