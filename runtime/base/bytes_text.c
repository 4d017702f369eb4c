/* Sizes as people read them. */
#include "base/bytes_text.h"

#include "base/arithmetic.h"

#include <stdio.h>

/* Whole numbers only, because the application's locale may write a decimal comma. */
bytes_text bytes_format(uint64_t bytes)
{
    bytes_text result;
    if (bytes < KIB) {
        (void)snprintf(result.text, sizeof result.text, "%u B", (unsigned)bytes);
        return result;
    }
    unsigned power = top_bit(bytes) / 10;
    unsigned hundredths = (unsigned)(((bytes >> (10 * (power - 1))) * 100 + KIB / 2) / KIB);
    (void)snprintf(result.text, sizeof result.text, "%u.%02u %ciB", hundredths / 100,
                   hundredths % 100, " KMGTPE"[power]);
    return result;
}
