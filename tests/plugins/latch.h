/* A function for a stream to run, which blocks until the test lets it go. */
#ifndef PLUGIN_LATCH_H
#define PLUGIN_LATCH_H

#include <semaphore.h>
#include <stdlib.h>

static inline sem_t *latch_create(void)
{
    sem_t *latch = malloc(sizeof *latch);
    if (!latch || sem_init(latch, 0, 0) != 0)
        abort();
    return latch;
}

/* Returns, and frees the latch, after sem_post. */
static inline void latch_pass(void *latch)
{
    while (sem_wait(latch) != 0)
        continue;
    sem_destroy(latch);
    free(latch);
}

#endif
