/* Extras: what only some buffers need, in records of their own. The lock of the buffer's lane
 * guards them, and `records` is that lane's cache. */
#ifndef GPUMEM_LANE_EXTRAS_H
#define GPUMEM_LANE_EXTRAS_H

#include "lane/request.h"
#include "memory/resource.h"
#include "ranges/records.h"
#include "sync/timeline.h"

/* Work on a buffer that its lane's timeline does not cover: another stream's, a graph's, or a
 * transfer on a host-visible buffer. It pins the timeline. */
typedef struct use {
    struct use *next;
    timeline *timeline;
    uint64_t value; /* at which it is over; a stream's use gets it at release */
    /* If not 0, it is also over when the timeline's stand-in reaches this. */
    uint64_t stand_in_value;
    bool ordered;   /* the stream has waited for the previous tenant */
    uint64_t start; /* the addresses that a transfer touches */
    uint64_t end;
} use;

/* One lane's interest in a view, which must stay mapped until all claims on it are idle. The pool's
 * lock guards the links, and the lane's the last two fields. */
typedef struct claim {
    list of_view;
    list of_lane;
    struct view *view;
    struct lane *lane;
    uint64_t buffers;  /* that are live or pending */
    uint64_t ready_at; /* covers the work of those that are gone */
} claim;

typedef struct extras {
    struct text_part *text;
    use *uses;
    range *pieces; /* NULL in a composite buffer means that it has its block to itself */
    union {        /* a pool of resources has no views */
        claim *claim;
        resource *resource;
    };
    struct mark *marks; /* of bytes that were never written */
    union {
        struct { /* of storage that was imported */
            void (*release)(void *);
            void *context;
        };
        struct {            /* of host-visible memory */
            use *transfers; /* that may be pending, newest first */
            uint32_t maps;  /* through any handle */
            uint32_t root_maps;
        };
    };
    uint32_t sends; /* to another process or backend */
    bool imported;
    bool released;
    bool has_resource;
    uint8_t checker_notes;
} extras;

/* Enough records for a buffer with every extra, cut from the middle of a hole. */
enum {
    RECORDS_FOR_A_BUFFER = 7 + TAG_LIMIT / (CACHE_LINE - sizeof(void *))
};

/* Adds them if the buffer has none. This and the next take records that the caller has ensured. */
extras *extras_of(record_cache *records, range *buffer);
void extras_set_text(record_cache *records, extras *extras, const char *text);

/* Takes NULL too, and returns the length. */
size_t extras_get_text(const extras *extras, char text[TAG_LIMIT + 1]);

/* Frees the text, the uses and, unless the buffer is an import, the transfers. The buffer's work
 * is over, so this finishes its resource too. */
void extras_clear(record_cache *records, extras *extras);

static inline use *uses_of(const range *buffer)
{
    return buffer->extras ? buffer->extras->uses : NULL;
}

/* For a released buffer: whether the use is known to be over. */
static inline bool use_is_over(const use *record)
{
    return timeline_reached(record->timeline, record->value) ||
           (record->stand_in_value &&
            timeline_reached(timeline_stand_in(record->timeline), record->stand_in_value));
}

/* Forgets those uses of a pending buffer. */
void extras_drop_ended_uses(record_cache *records, range *buffer);

/* The record of `user` having used the buffer, made if need be. NULL if the host is out of
 * memory. */
use *extras_add_use(record_cache *records, range *buffer, timeline *user);

/* Makes the use one by `user`, and by `also` unless that is NULL. If the host is out of memory it
 * stays as it is. */
void extras_replace_user(record_cache *records, use *record, timeline *user, timeline *also);

/* As extras_add_use, for a new buffer and its own stream, or the submissions that this follows,
 * with records that the caller has ensured. */
void extras_add_own_use(record_cache *records, range *buffer, timeline *own);

/* Records a transfer on a host-visible buffer. False if the host is out of memory. */
bool extras_add_transfer(record_cache *records, range *buffer, const use *transfer);

#endif
