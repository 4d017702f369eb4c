/* Loads a configuration and lists it as text, which tests can compare whole. */
#include "config/listing.h"

#include <stdio.h>

static void add_setting(void *context, const gpumem_setting_info *setting)
{
    listing *self = context;
    size_t used = strlen(self->values);
    snprintf(self->values + used, sizeof self->values - used, "[%s] %s = %s\n", setting->section,
             setting->key, setting->text);
    used = strlen(self->origins);
    snprintf(self->origins + used, sizeof self->origins - used, "%s.%s %s:%u\n", setting->section,
             setting->key, setting->origin, setting->line);
}

gpumem_status list_config(const config_sources *sources, listing *out)
{
    out->values[0] = out->origins[0] = '\0';
    config loaded;
    gpumem_status status = config_load(sources, &loaded);
    if (status)
        return status;
    config_visit(&loaded, add_setting, out);
    logger log = {.hook = scratch_log_hook, .level = loaded.values.log_level};
    config_warn(&loaded, (const char *const[]){"host", NULL}, &log);
    config_destroy(&loaded);
    return GPUMEM_OK;
}
