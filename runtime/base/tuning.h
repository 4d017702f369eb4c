/* Every constant that trades speed against memory, with the workload that needs it. Sizes are in
 * bytes, times in the unit that ends their name, and the rest are counts. None affects what is
 * correct. Limits that users are told of stand beside the code that enforces them. */
#ifndef GPUMEM_BASE_TUNING_H
#define GPUMEM_BASE_TUNING_H

#include "base/arithmetic.h"

/* ---- The warm path ---- */

/* Holes of one size class that it compares. On model traces a class seldom has more. */
#define WARM_LOOKS 8
/* Storage buffers up to this size are in the small band. Results and adapters of such sizes outlive
 * the activations and weights between which they were allocated. */
#define LARGEST_SMALL_BUFFER MIB
/* The same holds again for scalars and indices among small temporaries. */
#define LARGEST_TINY_BUFFER (64 * KIB)
/* Under a smaller budget, a page for each band would be too much of it. */
#define LEAST_LIMIT_WITH_BANDS (512 * MIB)
/* The release of a host-visible buffer this large signals its stream at once, since replacing a
 * data loader's pinned batch is dear. A renderer's small uniforms share one later signal. */
#define SIGNALLED_AT_ONCE (256 * KIB)
/* Buffers that another stream used, as a pipeline's images, are ready sooner if it is signalled at
 * their release. That is done whenever 1/32 of their lane's live bytes have been released. */
#define UNSIGNALLED_DIVISOR 32
/* A signal for the whole device takes as long as a mapping, so it waits for this much. */
#define UNSIGNALLED_FOR_THE_DEVICE (64 * MIB)
/* Spare records that a lane takes at a time, so that threads seldom meet at the record pool. */
#define RECORDS_A_REFILL 32
/* Records come in slabs that grow to a huge page, so that a million buffers fit the TLB. */
#define SMALLEST_SLAB (16 * KIB)
#define LARGEST_SLAB (2 * MIB)
/* The live peak may be 1/2^7 too low, so that threads near the peak seldom have to add up. */
#define PEAK_TOLERANCE_SHIFT 7
/* Waiting for a spin lock: pauses, then yields, then naps for a holder that was preempted. */
#define SPINS 200
#define YIELDS 20
#define NAP_NS 50000

/* ---- Bounds that keep a miss flat in a server with thousands of streams or buffers. At the
 * limit none applies. ---- */

#define HOLES_A_MISS 512       /* holes that one search, move or survey looks at */
#define LANES_A_MISS 32        /* other lanes that are asked for memory */
#define POOLS_A_MISS 8         /* other pools that are asked for memory */
#define FRUITLESS_LANES 12     /* lanes that are asked but have nothing to give yet */
#define QUEUES_A_MISS 8        /* timelines that a lane's pending releases are checked against */
#define RECENT_LOOKS 16        /* recent entries that are searched before one is added */
#define CLEANINGS_A_CALL 4     /* released streams, old views or records that one call examines */
#define LANES_A_LOOKUP 8       /* address tables that a free on another stream searches */
#define RANGES_A_REFUSAL 16384 /* ranges that an out-of-memory message adds up by holder */
#define BARE_BUCKET_BITS 10    /* of the hash of a bare stream's handle */
#define MANY_BARE_STREAMS 256  /* past this many records, an empty one serves a new stream */

/* ---- Passing memory between lanes, for programs with several streams ---- */

/* A lane takes at least this much at a time, and keeps this much when others ask. Otherwise two
 * streams with small buffers would pass the same bytes back and forth. */
#define LEAST_TAKEN (64 * KIB)
#define KEPT_BY_A_LANE (256 * KIB)
/* Beyond that it takes as much again as it has taken so far, or 1/8 of that in a paged heap. More
 * would save misses, but what a busy stream takes is lost to the others for as long as its work
 * lags. */
#define TAKEN_AHEAD_DIVISOR 8
/* The first two for weights, so that they lie together while a model loads between temporaries. */
#define LEAST_TAKEN_PERSISTENT (8 * MIB)
#define KEPT_PERSISTENT (16 * MIB)
/* Streams that mix their buffers scatter each other's holes. So while their own peaks add up to no
 * more than the pool's with its slack, taken within these millionths, a lane keeps up to 8 times
 * its own peak. A game's loading and drawing streams need this. */
#define LEAST_SLACK_APART 50000
#define MOST_SLACK_APART 250000
#define KEPT_APART_FACTOR 8
/* The peaks may add up to this much more, since a few streams of a data frame library would miss
 * all the time to save so little. */
#define ALLOWANCE_APART (32 * MIB)
/* Of holes below the size, only so many move at a time: a cache of small buffers has many. */
#define SMALL_HOLE (64 * KIB)
#define SMALL_HOLES_A_MOVE 256
/* Pending holes this large are parked for a stream that asked, as in a pipeline of streams. */
#define SMALLEST_PARKED (4 * MIB)
/* A lane that misses again after this many calls elsewhere is taking turns with other streams, and
 * does best with all free memory in one place. Sooner than that, they work side by side. */
#define CALLS_A_TURN 256
/* With a thread for each stream, a lane is busy if it makes a call within the time and has no more
 * free than twice its recent use plus the margin. */
#define BUSY_WATCH_NS 2000
#define BUSY_MARGIN (16 * MIB)
/* A thread that is back for its memory within the first time had only been preempted, so other
 * threads leave its lane alone for the second. */
#define QUICK_RETURN_NS 200000
#define LEFT_ALONE_NS 20000000
/* Spare records that the common lane keeps after memory has passed through it. */
#define COMMON_RECORDS 48

/* ---- Passing memory between pools, which maps it anew ---- */

/* Pools that take turns quickly would do little else, so while there is room it may take a burst,
 * and then a twentieth of the time. */
#define PASSING_BURST_NS UINT64_C(100000000)
#define PASSING_TIME_DIVISOR 20

/* ---- The time that a heap may spend to save memory; see heap/debt.c. It is counted in mappings:
 * a page of any size takes about 30 us to map and 20 us to unmap. ---- */

#define MAPPING_NS 30000
#define UNMAPPING_NS 20000
/* A plain block that is needed again after it was freed, as in a cache of large entries. */
#define REPLACING_NS 120000
/* Streams that hand memory to each other miss on more than one call in so many, as a server's
 * workers do. Each further miss counts for this long, which is twice its cost, since more memory
 * saves only some of them. */
#define CALLS_A_FREE_MISS 32
#define MISS_NS 4800
/* Each call pays this off, which is about 1% of the time that PyTorch takes for an operation. */
#define PAID_A_CALL_NS 40
/* A model needs several hundred mappings to settle, and a larger one more. A solver's schedule of a
 * few hundred calls should stop mapping sooner. So the credit is the first time for each doubling
 * of the calls from 2^7 to 2^14, plus the second for each page of the heap. */
#define CREDIT_A_DOUBLING_NS 5100000
#define FEWEST_CALLS_SHIFT 7
#define MOST_CALLS_SHIFT 14
#define CREDIT_A_PAGE_NS 12000
/* Among thousands of buffers of random sizes best fit wastes a tenth, and views only scatter the
 * holes. So a request below 1/32 of the live peak has less of the credit, down to a quarter. */
#define FULL_CREDIT_DIVISOR 32
#define LEAST_CREDIT_DIVISOR 4
/* Once half the credit is used the slack rises, within the next fifth, to 4 times its setting,
 * which is enough for BERT on several streams. Past the whole credit it rises by 1.6 times its
 * setting for each hundredth, since a cache of large entries needs 60%. It stops at 400%. */
#define TIGHT_PERCENT 50
#define RISING_PERCENT 20
#define PLATEAU_FACTOR 4
#define WIDENING_PERCENT 160
#define WIDEST_SLACK 4000000
/* Streams that take turns with one heap keep changing its layout. They go to the plateau at once,
 * if their own peaks add up to this many times the pool's, and have this much more credit. */
#define TURNS_FACTOR 2
#define CREDIT_FOR_TURNS_NS 20000000

/* ---- The paged heap ---- */

/* The driver charges by the page whatever its size, but a view cannot use the middle of a partly
 * used page, and a trim cannot free one. So pages are 1/32 of the live peak within these bounds,
 * and a buffer keeps less than 40 MiB beyond its own. */
#define PAGES_A_HEAP 32
#define SMALLEST_FULL_PAGE (4 * MIB)
#define LARGEST_PAGE (20 * MIB)
/* Small bands have pages of this size, and no heap grows by less, however fine the driver's unit.
 */
#define SMALLEST_PAGE (2 * MIB)
/* At the limit only whole free pages help, so a device holds at least the first number of pages and
 * a budget the second. A game's assets need that to fit in a tenth more than their size. */
#define PAGES_A_DEVICE 1024
#define PAGES_A_BUDGET 4096
/* A third of the slack is for rounding growth up to whole pages. */
#define ROUNDING_DIVISOR 3
/* A program that goes from large buffers to small ones, or back, leaves one band idle. That gives
 * pages back, if it has this many bytes, before the kind passes its live peak by a quarter. */
#define IDLE_BAND (64 * MIB)
/* The length of a home once the driver has refused address space, as under ulimit -v. */
#define SHORT_HOME (1 * GIB)
/* Bytes that may be skipped in all so that weights of whole pages start on a page's edge. */
#define SKIP_ALLOWANCE (2 * MIB)
/* Smaller holes add next to nothing to a view. */
#define SMALLEST_SURVEYED (64 * KIB)
/* Views that are kept for a training step to use again, and their addresses for each reserved byte.
 */
#define MOST_VIEWS 256
#define VIEW_BYTES_A_BYTE 128
/* A view has addresses for this many times its size, so an array that grows by concatenation needs
 * only its last page mapped. */
#define VIEW_HEADROOM 4

/* ---- The chunked and exclusive heaps ---- */

/* Chunks grow with the heap, from a small program's size to VMA's. They are 1/2 of what is in
 * chunks already, or 1/8 for weights, since no trim gives back those chunks' unused ends. */
#define SMALLEST_CHUNK (2 * MIB)
#define LARGEST_CHUNK (256 * MIB)
#define CHUNK_DIVISOR 2
#define CHUNK_DIVISOR_PERSISTENT 8
/* A stream that cannot pass memory on gets chunks of at most twice what it has. Smaller ones
 * scatter the requests of an inference server's workers. */
#define UNSHARED_CHUNK_FACTOR 2
/* A game streams assets of all sizes, and its chunks come to have no large hole. Among so many
 * buffers, a lane that must grow with 6 times the request free, and 1/8 of the peak, takes to
 * bands. There a request of the last size or more has blocks that smaller ones do not split. */
#define BUFFERS_WHEN_SCATTERED 512
#define SCATTERED_FACTOR 6
#define SCATTERED_DIVISOR 8
#define SMALLEST_HUGE_BUFFER (64 * MIB)
/* A renderer's streamed textures pack best in chunks of 1/16 of their pool. Replacing idle chunks
 * scatters them more, so those stay until the kind has twice its peak. */
#define RESOURCE_CHUNK_DIVISOR 16
#define RESOURCE_IDLE_SLACK 1000000
/* Records that are kept for the resources of a renderer's next frames. */
#define MOST_SPARE_RESOURCES 1024
/* A loader's equal pinned batches should leave no more than 1/8 of a chunk unused. */
#define CHUNK_WASTE_DIVISOR 8
/* To that end a chunk may have room for further batches, up to 1/4 of the pool. */
#define BATCHES_AHEAD_DIVISOR 4
/* Where sizes drift, idle blocks go before the heap passes its peak by the size, and by the slack.
 * That is at least the first number of millionths, and widens to the second. */
#define IDLE_SLACK 250000
#define WIDEST_IDLE_SLACK 1500000
#define IDLE_ALLOWANCE (32 * MIB)
/* An exclusive block serves requests up to 1/2^3 smaller, and goes if it stays idle while this many
 * others are allocated. Readbacks of changing sizes need both. */
#define EXCLUSIVE_WASTE_SHIFT 3
#define BLOCKS_AN_AGEING 256

/* ---- At the limit ---- */

/* How long the host waits for another stream's work, or for another thread's call to the driver.
 * Either may in turn be waiting for this thread, as a collective does. */
#define PATIENCE_S 5
/* No driver waits for any one of several queues, so the host waits for one in slices this long and
 * looks at the others in between. After so many it looks for what other threads have released. */
#define WAIT_SLICE_NS 500000
#define SLICES_A_TRY 200
/* How long a driver may take to tell of a graph's end, once its launches have completed. */
#define GRAPH_NOTICE_NS 50000000
/* While other threads' graphs come and go, a request that does not fit is repeated for this long,
 * and at least so often. */
#define GRAPH_CONTEST_NS (2 * NS_A_SECOND)
#define LEAST_GRAPH_TRIES 8
/* Tries of a request while other threads keep allocating and releasing at a full budget. */
#define MOST_CONTESTED_TRIES 500
/* Where only a wait for the whole device frees memory, as under PyTorch after a graph, this much
 * may be stranded, or a quarter of the peak. A lane counts for at least the second size, so that a
 * stream for each request does not gather records without end. */
#define STRANDED_ALLOWANCE GIB
#define STRANDED_A_LANE (4 * MIB)
/* A graph takes over the arena of one that is gone only if no more than this is in use there. */
#define MOST_INHERITED_IN_USE (2 * MIB)

/* ---- Transfers between the host's ordinary memory and the device ---- */

/* A driver carries a write of the first size in its command stream, without waiting. Up to the
 * second, its own staging is as quick as ours for a read. */
#define INLINE_BYTES (64 * KIB)
#define UNPIPELINED_BYTES (1 * MIB)
/* A transfer has at least so many pieces, so that the host's copying and the bus overlap. Transfers
 * that run at once share the last size. */
#define PIECES_A_TRANSFER 4
/* Twice as many shorten the start and the end of a transfer of 32 MiB, where the bus or the host
 * works alone. That pays once they are as large as the second size. */
#define PIECES_A_LARGER_TRANSFER 8
#define CHEAP_PIECE MIB
/* A signal makes a driver that batches, as Vulkan's, submit. So the mip levels of a texture share
 * one until they add up to the first size, and it is made while the workers fill the next piece.
 * At the second size it is made in any case. */
#define PIECES_A_SUBMISSION (2 * MIB)
#define MOST_UNSUBMITTED (16 * MIB)
#define SMALLEST_PIECE (512 * KIB)
#define LARGEST_PIECE (8 * MIB)
#define SMALLEST_PIECE_AT_THE_LIMIT (4 * KIB)
#define PIECES_OF_ALL_TRANSFERS (16 * MIB)
/* The bus slows to half on lines that a core still caches, so in a large upload a piece must not
 * come round again before the copying threads have been through more than their caches hold. */
#define IN_FLIGHT_A_STREAM (64 * MIB)
#define IN_FLIGHT_A_DEVICE (128 * MIB)
/* With this much staging idle, uploads on many streams take from each other rather than grow. */
#define AMPLE_STAGING (80 * MIB)
/* Blocks of one size take any piece, so a mix of transfer sizes leaves none idle. */
#define BLOCK_FOR_PIECES (16 * MIB)
/* Pieces that a large download queues ahead of the one that the host copies. */
#define DOWNLOADS_AHEAD 8
/* A smaller download is copied through the cache, for whoever reads it next. A smaller upload
 * bypasses it, or the bus would have to read each piece out of the cores' caches. */
#define STREAMING_DOWNLOAD (32 * MIB)
#define STREAMING_UPLOAD (64 * MIB)
/* A new destination gets this many pages at a time. A file's mapping might be written out twice if
 * it got all of them long before their bytes. */
#define POPULATED_AHEAD (256 * MIB)
/* A piece is copied as so many items, so that a worker that comes late holds nobody up. */
#define ITEMS_A_PIECE 64
#define SMALLEST_ITEM (32 * KIB)
#define SMALLEST_FILE_ITEM (128 * KIB)
/* More threads than this gain nothing on copies that feed one bus. */
#define MOST_WORKERS_BY_DEFAULT 12
/* A pipeline's next piece comes within this time, and waking a worker takes a good part of a
 * piece's. So an idle worker stays awake, pausing between looks and yielding after so many. */
#define STAY_AWAKE_NS 300000
#define PAUSES_A_LOOK 32
#define LOOKS_BEFORE_YIELDING 200
/* Under a small staging budget, a transfer waits this long for others that move no piece, and
 * tries again so often because release callbacks made room. */
#define PIPELINE_PATIENCE_S 3
#define TRIES_AFTER_CALLBACKS 8
/* A model's file is read so many pieces ahead, each as so many items. That keeps every thread in a
 * read that is long enough for a disk, and leaves half of a stream's pieces to the bus. */
#define FILE_PIECES_AHEAD 4
#define ITEMS_A_FILE_PIECE 32
/* Transfers that a host-visible buffer remembers for each stream, as a ring of uploads makes. */
#define TRANSFERS_REMEMBERED 32
/* How far ahead a renderer's next uniforms are fetched into the cache. */
#define PREFETCHED_BYTES 1024

/* ---- Sleep, compaction and sharing ---- */

/* A model's weights go to the host in parcels, so that pinning one overlaps with copying another,
 * and unmapping with both. Smaller ones would cost more driver calls. */
#define PARCEL_BYTES (128 * MIB)
/* Compaction replaces pages of this many bytes at a time, which bounds its host memory. */
#define COMPACTED_AT_ONCE (512 * MIB)
/* A sleeping pool looks for parcels to give up each time that this part of it has been released. */
#define PRUNING_DIVISOR 8
/* A shareable buffer's pages all end together, and each costs a descriptor to send. */
#define SHAREABLE_PAGE GIB
/* How soon a stream that waits for another device notices that the process is exiting. */
#define GATE_SLICE_NS 20000000

#endif
