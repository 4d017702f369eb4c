/* How a runtime and its devices hold each other. A device retains its runtime; the runtime lists
 * its open devices without retaining them. */
#ifndef GPUMEM_OBJECTS_LIFECYCLE_H
#define GPUMEM_OBJECTS_LIFECYCLE_H

#include "loader/driver.h"

/* Makes a device with one reference, retains `runtime`, and takes `opened` over by copy. On failure
 * `opened` is still the caller's to close. */
gpumem_status device_create(gpumem_runtime *runtime, const driver *opened, gpumem_device **out);

/* Retains a listed device, unless its last reference is already gone. */
bool device_try_retain(gpumem_device *device);

/* Takes the device off the list. It calls this before it closes, holding no lock. */
void runtime_forget_device(gpumem_runtime *runtime, gpumem_device *device);

#endif
