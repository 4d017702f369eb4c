/* Views: address ranges in which pages from all over the heap lie side by side.
 *
 * A view owns no memory. A buffer in it holds the same bytes at the pages' home addresses, so only
 * one address of any byte is ever handed out. The view stays mapped when the buffer is gone, and
 * serves again, with no driver call, whenever enough of its pages are free. Everything here holds
 * the manager's lock. */
#ifndef GPUMEM_POOL_VIEW_H
#define GPUMEM_POOL_VIEW_H

#include "pool/page.h"

typedef struct view {
    struct view *next;
    block *block;
    claim *claims;
    uint64_t last_used; /* the pool's miss count */
    size_t count;
    page **pages; /* NULL where a page was destroyed */
    gpumem_page natives[];
} view;

/* Fails with UNSUPPORTED if there is no address range for it. No lane is locked. */
gpumem_status view_create(pool *pool, page *const *pages, size_t count, view **out);

/* The lane's claim on the view, made if need be; NULL if the host is out of memory. The lane is
 * locked. */
claim *view_claim(view *view, lane *lane);

/* In the rest no lane is locked. */

/* Destroys the views that no buffer and no queued work uses. With `spares_kept`, those of lanes
 * that keep their memory stay. */
void views_drop_idle(pool *pool, bool spares_kept);

void views_unmap_doomed(pool *pool);

/* The lane has no buffers, and its work is over. */
void view_forget_lane(lane *lane);

/* The device is closing. */
void views_abandon(pool *pool);

#endif
