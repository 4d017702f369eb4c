/* For the cases of order. The ABI has no way to hold a queue, so they keep one busy instead. A
 * sound plugin cannot fail them, and one that races can pass by luck; hence the rounds. */
#ifndef GPUMEM_TOOLS_CHECK_COURSE_H
#define GPUMEM_TOOLS_CHECK_COURSE_H

#include "check/tables/probe.h"

enum {
    ROUNDS = 6,
    LOAD_SIZE = 4 << 20,
    LOAD_FILLS = 6,
    MARK_SIZE = 256
};

typedef struct course {
    queue *busy;
    block *load; /* storage */
    block *mark; /* pinned, and mapped where it may be, so that looking at it waits for nothing */
} course;

course course_new(void);

/* Queues fills of the load, of which only the last gives it this byte. */
void keep_busy(const course *self, uint8_t byte);

/* Queues a copy from the load to the mark. */
void fetch_mark(const course *self, queue *on);

uint8_t mark_of(const course *self);

#endif
