/* Blocks: what a pool has from the driver, and the account of it. The caller holds the manager's
 * lock, except for block_of. */
#ifndef GPUMEM_POOL_BLOCK_H
#define GPUMEM_POOL_BLOCK_H

#include "pool/record.h"

#include <gpumem/plugin.h>

typedef struct pool pool;

typedef enum block_role {
    BLOCK_PLAIN,     /* a chunk, or a block of an exclusive heap */
    BLOCK_HOME,      /* an address range in which pages stay mapped for as long as they exist */
    BLOCK_VIEW,      /* an address range with a second mapping of some pages */
    BLOCK_DEDICATED, /* one buffer's own */
    BLOCK_IMPORTED
} block_role;

typedef struct block {
    gpumem_block native;
    block_role role;
    unsigned id;
    void *host;         /* where the host sees it, while it is mapped */
    range *first;       /* of its ranges; in a dedicated block, the proxy */
    struct block *next; /* on the pool's list of homes, or on a list to be freed */
    bool is_chunk;      /* sized by the pool rather than by one request */
    bool seen_idle;     /* at the last ageing, and not known to have been used since */
    bool persistent;    /* was added for such buffers */

    /* Of a home: */
    range *gaps;
    struct page **pages; /* by address */
    size_t page_count;
    size_t page_capacity;
} block;

enum {
    BLOCK_ROW_BITS = BLOCK_ID_BITS / 2,
    BLOCK_ROW_SIZE = 1 << BLOCK_ROW_BITS
};

/* Records name their block by a number to stay within a cache line. Rows never move, so holders of
 * a buffer read the table without a lock. */
typedef struct block_table {
    block ***rows;
    unsigned end;          /* no id is as high as this */
    unsigned first_vacant; /* no id below this is vacant */
} block_table;

static inline block *block_table_get(const block_table *table, unsigned id)
{
    return table->rows[id >> BLOCK_ROW_BITS][id % BLOCK_ROW_SIZE];
}

void block_table_destroy(block_table *table);

/* The size of the smallest plain block that holds `size` bytes. */
uint64_t block_size_for(const pool *pool, uint64_t size);

/* Cuts a block's `size` down to what is left under the pool's limit, if that still holds `needed`:
 * the last of a budget need not be a whole unit. */
uint64_t block_size_within_limit(const pool *pool, uint64_t size, uint64_t needed);

/* How large a block or page must be so that the driver's limit on their number is not what fills
 * the pool. 0 while that limit is far off. */
uint64_t block_size_floor(const pool *pool);

/* Enters `count` blocks or pages of `bytes` in all into the account, if the limits allow it. */
gpumem_status block_charge(pool *pool, uint64_t bytes, uint64_t count);
void block_refund(pool *pool, uint64_t bytes, uint64_t count);

/* A plain or dedicated block. The manager's lock is released while the driver works. */
gpumem_status block_allocate(pool *pool, block_role role, uint64_t size, block **out);

/* A home or a view. */
gpumem_status block_reserve(pool *pool, block_role role, uint64_t size, block **out);
void block_unreserve(pool *pool, block *reserved);

gpumem_status block_import(pool *pool, uint64_t handle, uint64_t size, block **out);

/* Gives back a list of plain, dedicated and imported blocks that have no ranges left. The manager's
 * lock is released meanwhile, because drivers wait for the whole device in there. */
void block_free_all(pool *pool, block *list);

#endif
