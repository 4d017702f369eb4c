/* A queue that is kept busy, and a mark that shows how far it has got. */
#include "check/tables/course.h"

#include <stdlib.h>

course course_new(void)
{
    course made = {.busy = queue_new()};
    made.load = block_new(GPUMEM_KIND_STORAGE, LOAD_SIZE);
    made.mark = block_new(GPUMEM_KIND_PINNED, MARK_SIZE);
    if (!(probe.memory[GPUMEM_KIND_PINNED].flags & GPUMEM_MEMORY_EXCLUSIVE))
        block_map(made.mark);
    free(bytes_scribble(made.mark, MARK_SIZE, 0));
    return made;
}

void keep_busy(const course *self, uint8_t byte)
{
    for (int left = LOAD_FILLS; left--;)
        QUEUES(fill, self->busy->plain, &self->load->plain, 0, left ? 0 : byte, LOAD_SIZE);
}

void fetch_mark(const course *self, queue *on)
{
    QUEUES(copy, on->plain, &self->mark->plain, 0, &self->load->plain, LOAD_SIZE / 2, MARK_SIZE);
}

/* The middle byte, so that a copy or fill which is merely inexact is left to its own case. */
uint8_t mark_of(const course *self)
{
    uint8_t byte = 0;
    bytes_get(&byte, self->mark, MARK_SIZE / 2, 1);
    return byte;
}
