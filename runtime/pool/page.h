/* Pages: the physical memory of a paged heap. The manager's lock guards them. */
#ifndef GPUMEM_POOL_PAGE_H
#define GPUMEM_POOL_PAGE_H

#include "pool/manager.h"

typedef struct page {
    gpumem_page native;
    uint64_t address; /* in its home */
    bool doomed;      /* about to be destroyed */

    /* What of it was free, and in which holes, if `survey` is the pool's current one: */
    uint64_t survey;
    uint64_t free_front;
    uint64_t free_back;
    range *front_hole;
    range *back_hole;
} page;

/* The index of the home's first page that ends after `address`. */
size_t page_index(const block *home, uint64_t address);

/* Creates `bytes` of pages, of at most `page_size` each, and maps them at `address` in a gap of the
 * home. All or nothing. */
gpumem_status pages_add(pool *pool, block *home, uint64_t address, uint64_t bytes,
                        uint64_t page_size);

/* Unmaps and destroys the home's doomed pages, which no view maps any more. */
void pages_remove_doomed(pool *pool, block *home);

#endif
