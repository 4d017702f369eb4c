/* A rising value that threads wait for. It is counted, because waits outlive its queue. */
#ifndef HOST_TIMELINE_H
#define HOST_TIMELINE_H

#include <stdbool.h>
#include <stdint.h>

struct host_timeline;

/* NULL if there is no memory. */
struct host_timeline *host_timeline_create(void);
void host_timeline_retain(struct host_timeline *timeline);
void host_timeline_release(struct host_timeline *timeline);

uint64_t host_timeline_reached(const struct host_timeline *timeline);
void host_timeline_advance(struct host_timeline *timeline, uint64_t value);

/* False if the time ran out. */
bool host_timeline_wait(struct host_timeline *timeline, uint64_t value, uint64_t timeout_ns);

#endif
