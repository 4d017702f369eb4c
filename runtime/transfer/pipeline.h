/* Transfers that go in pieces through staging buffers, so that the host's copying and the bus work
 * at the same time. Only the calling thread talks to the driver, and all work is on the region's
 * stream. Both calls advance `done` by the bytes that are dealt with, and go on from there. */
#ifndef GPUMEM_TRANSFER_PIPELINE_H
#define GPUMEM_TRANSFER_PIPELINE_H

#include "transfer/region.h"

/* Dense bytes in memory or, if that is NULL, in a file. */
typedef struct origin {
    const char *memory;
    bool reached; /* the driver moves that memory at full speed */
    int fd;
    uint64_t file_offset;
} origin;

/* With `alone` they first wait for the device's other pipelines to end, so that a lack of room is
 * not owed to those. */
gpumem_status pipeline_upload(const region *to, const origin *from, bool alone, uint64_t *done);
gpumem_status pipeline_download(char *to, const region *from, bool alone, uint64_t *done);

#endif
