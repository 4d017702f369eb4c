/* A pool added up by state and by holder, for reports and error messages. */
#ifndef GPUMEM_REPORT_SUMMARY_H
#define GPUMEM_REPORT_SUMMARY_H

#include "pool/manager.h"

#include <gpumem/accounting.h>

enum {
    SUMMARY_HOLDERS = 10
};

/* The live memory with one tag or, where there is no tag, of one stream. */
typedef struct holder {
    uint64_t bytes;
    uint64_t stream; /* 0 for a tag */
    char tag[TAG_LIMIT + 1];
} holder;

typedef struct summary {
    gpumem_pool_info info;
    gpumem_stats stats;
    uint64_t block_count;
    uint64_t free_bytes;
    uint64_t pending_bytes;
    uint64_t largest_hole; /* pending or not */
    size_t holder_count;
    holder holders[SUMMARY_HOLDERS]; /* the largest, largest first */
} summary;

gpumem_status summary_make(pool *pool, summary *out);

#endif
