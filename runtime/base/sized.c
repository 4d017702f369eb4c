/* Structs that begin with struct_size, exchanged with callers built against another release. */
#include "base/sized.h"

#include "base/error.h"

#include <string.h>

/* No struct will grow this far, so a larger struct_size was never initialised. */
enum {
    LARGEST_STRUCT = 4096
};

static gpumem_status their_size(const void *theirs, size_t first_size, const char *name,
                                size_t *out)
{
    memcpy(out, theirs, sizeof *out);
    if (*out == 0)
        *out = first_size;
    if (*out < sizeof(size_t) || *out > LARGEST_STRUCT)
        return FAIL(GPUMEM_ERROR_INVALID_ARGUMENT, "struct_size is %zu; set it to sizeof(%s)", *out,
                    name);
    return GPUMEM_OK;
}

gpumem_status sized_read(void *ours, size_t our_size, const void *theirs, size_t first_size,
                         const char *name)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return GPUMEM_OK;
    size_t size;
    gpumem_status status = their_size(theirs, first_size, name, &size);
    if (status)
        return status;
    for (size_t i = our_size; i < size; i++)
        if (((const unsigned char *)theirs)[i])
            return FAIL(GPUMEM_ERROR_UNSUPPORTED,
                        "this %s sets a field that gpumem %s does not have; upgrade the library",
                        name, gpumem_version());
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return GPUMEM_OK;
}

gpumem_status sized_write(void *theirs, const void *ours, size_t our_size, size_t first_size,
                          const char *name)
{
    size_t size;
    gpumem_status status = their_size(theirs, first_size, name, &size);
    if (status)
        return status;
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < our_size ? size : our_size);
    memcpy(theirs, &size, sizeof size);
    return GPUMEM_OK;
}
