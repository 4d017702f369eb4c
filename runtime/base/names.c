/* The names of the public constants, and the library's version. */
#include <gpumem/status.h>

#define QUOTE(text) #text
#define VERSION_TEXT(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)
#define NAMED(constant) [constant] = #constant

const char *gpumem_version(void)
{
    return VERSION_TEXT(GPUMEM_VERSION_MAJOR, GPUMEM_VERSION_MINOR, GPUMEM_VERSION_PATCH);
}

const char *gpumem_status_name(gpumem_status status)
{
    static const char *const names[] = {
        NAMED(GPUMEM_OK),
        NAMED(GPUMEM_ERROR_INVALID_ARGUMENT),
        NAMED(GPUMEM_ERROR_OUT_OF_BOUNDS),
        NAMED(GPUMEM_ERROR_OUT_OF_MEMORY),
        NAMED(GPUMEM_ERROR_OVER_BUDGET),
        NAMED(GPUMEM_ERROR_TOO_BIG),
        NAMED(GPUMEM_ERROR_NOT_FOUND),
        NAMED(GPUMEM_ERROR_UNSUPPORTED),
        NAMED(GPUMEM_ERROR_BAD_STATE),
        NAMED(GPUMEM_ERROR_CONFIG),
        NAMED(GPUMEM_ERROR_PLUGIN),
        NAMED(GPUMEM_ERROR_IO),
        NAMED(GPUMEM_ERROR_DRIVER),
        NAMED(GPUMEM_ERROR_DEVICE_LOST),
        NAMED(GPUMEM_ERROR_FAILED_WRITE),
        NAMED(GPUMEM_ERROR_TIMEOUT),
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

const char *gpumem_kind_name(gpumem_kind kind)
{
    static const char *const names[] = {"storage", "staging", "uniform", "pinned"};
    return (size_t)kind < sizeof names / sizeof *names ? names[kind] : "unknown";
}
