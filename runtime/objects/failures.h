/* Marks on bytes that were never written. While a device has none, each call here is one load. */
#ifndef GPUMEM_OBJECTS_FAILURES_H
#define GPUMEM_OBJECTS_FAILURES_H

#include "layout/layout.h"
#include "objects/buffer.h"

/* Marks the bytes that have no mark yet, or with a NULL cause clears them all. A failure, for lack
 * of host memory, changes nothing. */
gpumem_status failures_set(range *buffer, uint64_t offset, uint64_t size, const char *cause);

/* Gives the destination of a copy the marks of its source. */
gpumem_status failures_copy(range *to, uint64_t to_offset, range *from, uint64_t from_offset,
                            uint64_t size);

/* Fails with the earliest cause among the marks on rows that start at `offset`. */
gpumem_status failures_check(range *buffer, uint64_t offset, rows rows);

/* The allocation's last reference is gone. */
void failures_forget(range *root);

#endif
