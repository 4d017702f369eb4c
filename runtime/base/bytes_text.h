/* Sizes as people read them. */
#ifndef GPUMEM_BASE_BYTES_TEXT_H
#define GPUMEM_BASE_BYTES_TEXT_H

#include <stdint.h>

typedef struct bytes_text {
    char text[24];
} bytes_text;

/* "512 B" or "1.50 GiB". */
bytes_text bytes_format(uint64_t bytes);

/* The same as a printf argument; it lasts to the end of the statement. */
#define BYTES(bytes) (bytes_format(bytes).text)

#endif
