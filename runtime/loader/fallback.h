/* What the runtime supplies for a plugin that has only storage. */
#ifndef GPUMEM_LOADER_FALLBACK_H
#define GPUMEM_LOADER_FALLBACK_H

#include "loader/driver.h"

/* Stands between the runtime and the plugin: `device` becomes a copy of the driver as it was, which
 * is how the queues below reach storage. A failure changes nothing. */
gpumem_status fallback_install(driver *self);

/* Both take that copy as `device`. A host block's `state` is its memory. */
extern const gpumem_controller fallback_host_controller;
extern const gpumem_queues fallback_queues;

#endif
