/* The clock and the statistic behind every reported time. */
#ifndef GPUMEM_REPLAY_TIMING_H
#define GPUMEM_REPLAY_TIMING_H

#include <stddef.h>

/* Seconds on a clock that never goes back. */
double timing_now(void);

/* Sorts the samples, of which there is at least one. */
double timing_median(double *samples, size_t count);

#endif
