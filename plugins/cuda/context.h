/* The driver table's entries about a context as a whole: its green contexts, and its fence. Each
 * takes and gives what its entry in struct gpu_driver does. */
#ifndef CUDA_CONTEXT_H
#define CUDA_CONTEXT_H

#include "device.h"

struct gpu_result cuda_owns_stream(const struct gpu_device *device, void *stream, bool *owns);
void *cuda_current_part(const struct gpu_device *device);
struct gpu_result cuda_record_device(const struct gpu_device *device, void *event);

#endif
