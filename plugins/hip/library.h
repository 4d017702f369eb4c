/* The HIP runtime's library, opened on first need and kept for the life of the process. */
#ifndef HIP_LIBRARY_H
#define HIP_LIBRARY_H

#include "../common/driver.h"
#include "types.h"

#include <gpumem/plugin.h>

struct hip_library {
    HIP_FUNCTIONS(HIP_FUNCTION_POINTER)
    const char *name; /* as it was opened */
};

/* Complete once hip_library_load has succeeded. */
extern struct hip_library hip_library;

gpumem_status hip_library_load(const gpumem_services *services);

#define HIP_CALL(name, ...) ((struct gpu_result){hip_library.name(__VA_ARGS__), #name})

/* The thread's last error is the application's, which checks its launches with it. Every stretch
 * of calls begins with hipPeekAtLastError, and ends by giving its answer to this. */
void hip_forget_own_error(hipError_t before);

#endif
