/* Makes a driver of a device that a plugin has just opened. */
#ifndef GPUMEM_LOADER_ASSEMBLE_H
#define GPUMEM_LOADER_ASSEMBLE_H

#include "loader/driver.h"
#include "loader/tables.h"

/* Takes `state` over, and closes it on failure. A limit that the plugin left at 0 becomes
 * UINT64_MAX, and `page_unit` is 0 for every kind that cannot be paged. */
gpumem_status driver_assemble(const plugin_tables *tables, const gpumem_device_info *info,
                              void *state, driver *out);

#endif
