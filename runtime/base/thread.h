/* Starting the library's own threads. */
#ifndef GPUMEM_BASE_THREAD_H
#define GPUMEM_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* The thread takes none of the signals that are sent to the application. Faults still reach its
 * handlers. `name` may be NULL, and must be for a thread that can end by itself. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
