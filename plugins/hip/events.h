/* The driver table's events. Each takes and gives what its entry in struct gpu_driver does. */
#ifndef HIP_EVENTS_H
#define HIP_EVENTS_H

#include "../common/driver.h"

struct gpu_result hip_event_create(void **out);
struct gpu_result hip_event_destroy(void *event);
struct gpu_result hip_event_record(void *event, void *stream);
struct gpu_result hip_event_query(void *event, bool *complete);
struct gpu_result hip_event_synchronize(void *event);
struct gpu_result hip_event_wait(void *stream, void *event);

#endif
