/* The process-wide lock over loading plugins and opening devices. */
#ifndef GPUMEM_LOADER_SETUP_LOCK_H
#define GPUMEM_LOADER_SETUP_LOCK_H

#include "base/log.h"

void setup_lock(void);

/* Then delivers what this thread logged while it held the lock. */
void setup_unlock(void);

/* A logger that passes messages on to `application`, which must outlast it, but never under the
 * lock. A hook may need a lock of its own, such as Python's, whose holder is waiting for ours. */
logger setup_safe_logger(logger *application);

#endif
