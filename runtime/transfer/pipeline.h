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

/* `insist` is for a transfer that has no other way. When staging has no room, it waits for the
 * device's other pipelines to end, and then calls the out-of-memory callback. */
gpumem_status pipeline_upload(const region *to, const origin *from, bool insist, uint64_t *done);
gpumem_status pipeline_download(char *to, const region *from, bool insist, uint64_t *done);

#endif
