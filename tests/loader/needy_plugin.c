/* A plugin that needs a symbol of helper_library.c, which it will not find. */
#include <gpumem/plugin.h>

int helper_answer(void);

const gpumem_plugin *gpumem_plugin_entry(const gpumem_services *services)
{
    services->fail(GPUMEM_ERROR_PLUGIN, "the answer is %d", helper_answer());
    return NULL;
}
