/* The data of the test. A stamp is a number that is written once, to a few places of one buffer. A
 * reading copies those places to pinned memory, where they stay until the program's end. */
#ifndef CONTRACT_STAMPS_H
#define CONTRACT_STAMPS_H

#include <gpumem/gpumem.h>

#include <stdbool.h>

void stamps_start(void);

/* Queues the writing of a new stamp. `owner` says whose cache the buffer came from. */
uint32_t stamp_write(const gpumem_buffer *buffer, void *stream, unsigned owner);

/* Whether the buffer's memory holds a stamp of another owner now. It runs no queued work. */
bool stamp_is_foreign(const gpumem_buffer *buffer, unsigned owner);

/* Queues a reading that must find `stamp`. Readings are numbered from 1. */
unsigned reading_queue(const gpumem_buffer *buffer, void *stream, uint32_t stamp);

/* It runs no queued work. */
bool reading_is_queued(unsigned reading);

/* Runs all queued work, and counts the readings that found something else than their stamp. */
unsigned readings_wrong(void);

#endif
