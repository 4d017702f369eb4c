/* Where cells come from: a depot for each pool, and a private stock for each lane. */
#include "pool/depot.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <sys/mman.h>

#define SMALLEST_SLAB (16 * KIB)
#define LARGEST_SLAB (2 * MIB) /* one huge page, so that a million buffers fit the TLB */

enum {
    REFILL = 32
};

typedef struct slab {
    struct slab *next;
    size_t bytes;
    size_t issued;   /* cells past these have never been touched */
    size_t returned; /* counted by depot_trim */
    cell cells[];
} slab;

static size_t slab_capacity(const slab *of)
{
    return (of->bytes - sizeof *of) / sizeof(cell);
}

static bool add_slab(depot *depot)
{
    size_t bytes = (size_t)1 << top_bit(clamp(depot->bytes, SMALLEST_SLAB, LARGEST_SLAB));
    slab *added = aligned_alloc(bytes == LARGEST_SLAB ? bytes : CACHE_LINE, bytes);
    if (!added)
        return false;
    if (bytes == LARGEST_SLAB)
        (void)madvise(added, bytes, MADV_HUGEPAGE);
    *added = (slab){.next = depot->slabs, .bytes = bytes};
    depot->slabs = added;
    depot->bytes += bytes;
    return true;
}

static cell *issue(depot *depot)
{
    cell *issued = depot->spare;
    if (issued) {
        depot->spare = issued->next_spare;
        return issued;
    }
    if ((!depot->slabs || depot->slabs->issued == slab_capacity(depot->slabs)) && !add_slab(depot))
        return NULL;
    return &depot->slabs->cells[depot->slabs->issued++];
}

bool stock_ensure(stock *stock, size_t count)
{
    cell **end = &stock->spare;
    for (; count && *end; count--)
        end = &(*end)->next_spare;
    if (!count)
        return true;

    size_t added = 0;
    pthread_mutex_lock(&stock->depot->lock);
    for (; added < count + REFILL && (*end = issue(stock->depot)); added++)
        end = &(*end)->next_spare;
    *end = NULL;
    pthread_mutex_unlock(&stock->depot->lock);
    return added >= count;
}

void stock_return(stock *stock, size_t count)
{
    if (!stock->spare)
        return;
    depot *depot = stock->depot;
    pthread_mutex_lock(&depot->lock);
    for (; count && stock->spare; count--) {
        cell *returned = stock_take(stock);
        returned->next_spare = depot->spare;
        depot->spare = returned;
    }
    pthread_mutex_unlock(&depot->lock);
}

void stock_limit(stock *stock, size_t count)
{
    cell **end = &stock->spare;
    for (; count && *end; count--)
        end = &(*end)->next_spare;
    struct stock surplus = {.spare = *end, .depot = stock->depot};
    *end = NULL;
    stock_return(&surplus, SIZE_MAX);
}

/* `hint` is the answer for the previous cell, which is mostly right again. */
static slab *slab_of(const depot *depot, slab *hint, const cell *member)
{
    if (hint && (uintptr_t)member - (uintptr_t)hint < hint->bytes)
        return hint;
    slab *candidate = depot->slabs;
    while (candidate->next && (uintptr_t)member - (uintptr_t)candidate >= candidate->bytes)
        candidate = candidate->next;
    return candidate;
}

static void drop_idle_slabs(depot *depot)
{
    slab *home = NULL;
    for (slab *each = depot->slabs; each; each = each->next)
        each->returned = 0;
    for (cell *spare = depot->spare; spare; spare = spare->next_spare) {
        home = slab_of(depot, home, spare);
        home->returned++;
    }
    for (cell **link = &depot->spare; *link;) {
        home = slab_of(depot, home, *link);
        if (home->returned == home->issued)
            *link = (*link)->next_spare;
        else
            link = &(*link)->next_spare;
    }
    for (slab **link = &depot->slabs; *link;) {
        slab *each = *link;
        if (each->returned != each->issued) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        depot->bytes -= each->bytes;
        free(each);
    }
}

void depot_trim(depot *depot)
{
    pthread_mutex_lock(&depot->lock);
    if (depot->slabs)
        drop_idle_slabs(depot);
    pthread_mutex_unlock(&depot->lock);
}

uint64_t depot_bytes(depot *depot)
{
    pthread_mutex_lock(&depot->lock);
    uint64_t bytes = depot->bytes;
    pthread_mutex_unlock(&depot->lock);
    return bytes;
}

void depot_init(depot *depot)
{
    *depot = (struct depot){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void depot_destroy(depot *depot)
{
    while (depot->slabs) {
        slab *first = depot->slabs;
        depot->slabs = first->next;
        free(first);
    }
    pthread_mutex_destroy(&depot->lock);
}
