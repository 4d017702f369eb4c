/* Tensor layout arithmetic. */
#ifndef GPUMEM_LAYOUT_LAYOUT_H
#define GPUMEM_LAYOUT_LAYOUT_H

#include <gpumem/tensor.h>

/* `height` rows of `width` bytes, which start `pitch` apart. */
typedef struct rows {
    uint64_t width;
    uint64_t height;
    uint64_t pitch;
} rows;

/* From the first byte of the rows to the last. */
static inline uint64_t rows_extent(rows rows)
{
    return rows.width && rows.height ? (rows.height - 1) * rows.pitch + rows.width : 0;
}

/* The rows of a layout that came from the caller, checked so that rows_extent does not overflow. */
gpumem_status layout_rows(const gpumem_layout *layout, rows *out);

#endif
