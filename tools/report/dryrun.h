/* What the report knows of its model of a GPU. */
#ifndef GPUMEM_REPORT_DRYRUN_H
#define GPUMEM_REPORT_DRYRUN_H

#include <stdint.h>

#define DRYRUN_NAME "dryrun"
#define DRYRUN_FOLDER "gpumem-report" /* beside libgpumem */
#define DRYRUN_METER "dryrun.meter"   /* the name of the extension below */

/* As on the CUDA and HIP backends. */
enum {
    DRYRUN_ALIGNMENT = 512,
    DRYRUN_PAGE = 2 << 20
};

/* Follows reserved memory without asking the pool, whose choices depend on when it was last
 * sampled. For a device that one thread uses. */
typedef struct dryrun_meter {
    uint64_t reserved;
    uint64_t highest; /* the reader may lower it to `reserved` */
    uint64_t changes; /* rises with each change to memory or its mappings */
} dryrun_meter;

#endif
