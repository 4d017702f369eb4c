/* Host memory that is ready to be page-locked. */
#ifndef GPU_HUGE_PAGES_H
#define GPU_HUGE_PAGES_H

#include <gpumem/plugin.h>

/* Memory that is all present, in huge pages where the system gives them, and that a forked child
 * shares. NULL if `size` is not a multiple of their size, or the system does not have that much to
 * spare. */
void *huge_pages_map(const gpumem_services *services, uint64_t size);
void huge_pages_unmap(void *pointer, uint64_t size);

#endif
