/* The timed loop, in C that is also C++, so that every allocator is measured by the same code. */
#ifndef GPUMEM_REPLAY_LOOP_H
#define GPUMEM_REPLAY_LOOP_H

#include "trace/trace.h"

/* Each is false on failure. `slot` holds whatever names the buffer to its allocator. */
typedef struct replay_calls {
    bool (*allocate)(void *context, const trace_event *event, void **slot);
    bool (*release)(void *context, const trace_event *event, void **slot);
    bool (*use)(void *context, const trace_event *event, void **slot);
    bool (*sync)(void *context, const trace_event *event);
} replay_calls;

/* Returns how many events succeeded before the first that failed. Give it constant `calls`, and the
 * compiler leaves no indirect call in the loop. */
static inline __attribute__((always_inline)) size_t
replay_loop(const trace *recording, void **slots, const replay_calls *calls, void *context)
{
    const trace_event *events = recording->events;
    size_t count = recording->event_count;
    for (size_t i = 0; i < count; i++) {
        const trace_event *event = &events[i];
        bool done;
        if (event->kind == TRACE_ALLOCATE)
            done = calls->allocate(context, event, &slots[event->slot]);
        else if (event->kind == TRACE_RELEASE)
            done = calls->release(context, event, &slots[event->slot]);
        else if (event->kind == TRACE_USE)
            done = calls->use(context, event, &slots[event->slot]);
        else
            done = calls->sync(context, event);
        if (__builtin_expect(!done, 0))
            return i;
    }
    return count;
}

#endif
