/* All that the tests must know about the backend under test. It needs no test framework, and aborts
 * with a message where it cannot do what is asked.
 *
 * GPUMEM_TEST_BACKEND names the backend, host by default. One with a fake driver runs on that,
 * unless GPUMEM_TEST_GPU is 1. */
#ifndef API_BACKEND_H
#define API_BACKEND_H

#include "fake/control.h"

#include <gpumem/gpumem.h>

/* NULL unless a fake driver is in use. */
extern const struct fake_control *fake;

/* Comes before any gpumem call. */
void backend_prepare(void);
const char *backend_name(void);

/* INI text that gives the backend a second device, where a setting can. */
const char *backend_settings(void);

/* Whether its plugin has no write and read of its own, and whether it asks for padded rows. */
bool backend_needs_staging(void);
bool backend_prefers_pitched(void);

/* Whether the driver can page, and how many streams it can run while others of them are held. */
bool backend_has_paging(void);
unsigned backend_queue_count(void);

/* Device 0. Where gates need a device of the application's own, it wraps that. */
gpumem_status backend_open_device(gpumem_runtime *runtime, gpumem_device **out);
bool backend_wraps_device(void);

/* After all handles are released: what the driver objected to or still holds, or NULL. */
const char *backend_complaint(void);

/* Comes last, and only if there was no complaint. */
void backend_finish(void);

/* A gate holds a stream of device 0 until gate_open, or else for `patience_ms`. So a call that
 * waits for the stream gets through in the end, and the test can tell that it waited. */
typedef struct gate gate;
gate *gate_close(gpumem_stream *stream, unsigned patience_ms);

/* Frees the gate. False if its patience had run out. */
bool gate_open(gate *gate);

/* A stream of the application's own on device 0, or NULL if the backend has none such. */
void *native_stream_create(void);
void native_stream_destroy(void *stream);

/* Storage of the application's own on device 0, as a handle to import. */
uint64_t native_memory_create(uint64_t size);
void native_memory_destroy(uint64_t handle);

/* The calling thread's context, in drivers that have one; NULL in others. */
void *native_context(void);
void native_context_enter(int device);
void native_context_leave(int device);

#endif
