/* Where cells come from: a depot for each pool, and a private stock for each lane. */
#ifndef GPUMEM_POOL_DEPOT_H
#define GPUMEM_POOL_DEPOT_H

#include "pool/record.h"

#include <pthread.h>

typedef struct depot {
    pthread_mutex_t lock; /* taken last, after any other */
    cell *spare;
    struct slab *slabs; /* newest first */
    uint64_t bytes;
} depot;

/* Guarded by its lane's lock. */
typedef struct stock {
    cell *spare;
    depot *depot;
} stock;

void depot_init(depot *depot);
void depot_destroy(depot *depot);
uint64_t depot_bytes(depot *depot);

/* Frees the slabs whose cells have all come back. */
void depot_trim(depot *depot);

/* Makes sure that stock_take will work `count` times. False if the host is out of memory. */
bool stock_ensure(stock *stock, size_t count);

/* Hands up to `count` cells back to the depot. */
void stock_return(stock *stock, size_t count);

/* Hands back all but `count` cells. */
void stock_limit(stock *stock, size_t count);

static inline cell *stock_take(stock *stock)
{
    cell *taken = stock->spare;
    stock->spare = taken->next_spare; /* NOLINT(clang-analyzer-core.NullDereference): ensured */
    return taken;
}

static inline void stock_put(stock *stock, void *record)
{
    cell *returned = record;
    returned->next_spare = stock->spare;
    stock->spare = returned;
}

#endif
