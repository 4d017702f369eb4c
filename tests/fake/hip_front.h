/* What the files of the fake libamdhip64 share. */
#ifndef FAKE_HIP_FRONT_H
#define FAKE_HIP_FRONT_H

#include "../../plugins/hip/types.h"
#include "core.h"

#define HIP_DECLARE(result, name, ...) FAKE_EXPORT result name(__VA_ARGS__);
HIP_FUNCTIONS(HIP_DECLARE)

FAKE_EXPORT extern int fake_hip_release;

/* Ends the call that fake_begin began, and keeps the last error as the release does. */
hipError_t fake_hip_end(enum fake_error error);

#endif
