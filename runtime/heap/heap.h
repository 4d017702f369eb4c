/* A heap: where a pool's memory comes from, and when it goes back.
 *
 * A paged heap maps pages into long address ranges called homes, where best fit packs buffers. When
 * free memory is too scattered for a request, it maps free pages side by side in a view rather than
 * grow. A chunked or exclusive heap is made of plain driver blocks, and so is any request that a
 * paged heap has no address range for.
 *
 * The caller of anything here holds the pool's lock and no lane's. heap_serve and heap_trim release
 * that lock while the driver allocates or frees a plain block. */
#ifndef GPUMEM_HEAP_HEAP_H
#define GPUMEM_HEAP_HEAP_H

#include "lane/release.h"
#include "memory/export.h"

typedef struct heap heap;

/* Plain data: what the heap's choices follow from. */
typedef struct load {
    sample counted;
    uint64_t misses; /* of the pool, which also serve as its clock */
} load;

/* `choice` is not HEAP_AUTO. The pool keeps `load` up to date. NULL if the host is out
 * of memory. */
heap *heap_create(heap_choice choice, uint64_t slack, const lane_setup *setup, lock *pool_lock,
                  const load *load);

/* The device is closing, and no lane has a claim left. It takes NULL too. */
void heap_destroy(heap *heap);

/* Serves a request that no hole of the lane fits. It may instead add memory to the lane and leave
 * *out NULL, so that the caller tries again. */
gpumem_status heap_serve(heap *heap, lane *lane, const request *request, range **out);

/* How much the request would take the kind beyond what its live peak justifies. */
uint64_t heap_shortfall(heap *heap, lane *lane, const request *request);

/* The kind's live peak with the request, plus the present slack as far as that lies between these
 * millionths. */
uint64_t heap_justified(heap *heap, const request *request, uint64_t least_slack,
                        uint64_t most_slack);

/* Whether the heap has spent more time to save memory than it should; see debt.c. */
bool heap_is_in_debt(heap *heap, const request *request);

/* Gives pages that lie whole in the common lane back to the driver, in exchange for growth by the
 * request in another band. */
void heap_exchange(heap *heap, const request *request);

/* Whether the lane is for transfers, and the kind has ample memory beyond its live buffers. The
 * lane should then take from busy lanes before the heap grows, and the heap grows only by the
 * request. */
bool heap_has_ample(heap *heap, const lane *lane);

/* Gives up `bytes` or more of the pages and blocks that lie whole in the common lane, if there are
 * so many, and returns how much that was. Pages pass to `heir`, or with NULL to the driver. */
uint64_t heap_trim(heap *heap, uint64_t bytes, ledger *heir);

/* Destroys the views that no buffer and no queued work uses. With `spares_kept`, those of lanes
 * that keep their memory stay. */
void heap_drop_idle_views(heap *heap, bool spares_kept);

/* The pages under some bytes of a root that lies in that block, which has pages or is a view. */
gpumem_status heap_pages_under(const block *in, const range *root, uint64_t address, uint64_t size,
                               page_run *out);

/* Serves a request that names its address, if all of those bytes are holes of the lane; or leaves
 * *out NULL. */
gpumem_status heap_take_at(lane *lane, const request *request, range **out);

/* The first unmaps each view that has a marked page. The second maps them again, once no page is
 * absent. */
void heap_unmap_views(heap *heap);
gpumem_status heap_map_views(heap *heap);

/* Marks some of the sparse pages: those that a hole of the common lane leaves a smaller
 * page's worth of free, and that are not shared. False if there is none. */
bool heap_mark_sparse(heap *heap);

/* Splits the absent sparse pages at the edges of those holes, so that a trim can take the rest. */
gpumem_status heap_split_sparse(heap *heap);

/* After a trim the heap is sized by what comes, not by what was. */
void heap_forget_history(heap *heap);

/* Drops the claims on views of a lane that has no buffers. False while work may still use one. */
bool heap_forget_lane(lane *lane);

#endif
