/* A pool added up by state and by holder, for reports and error messages. */
#include "report/summary.h"

#include "base/error.h"
#include "pool/snapshot.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct tally {
    summary *summary;
    void *holders; /* a tsearch tree */
    bool incomplete;
} tally;

static int compare_holders(const void *first, const void *second)
{
    const holder *one = first;
    const holder *other = second;
    if (one->stream != other->stream)
        return one->stream < other->stream ? -1 : 1;
    return strcmp(one->tag, other->tag);
}

static void count_holder(tally *tally, const gpumem_range_info *range)
{
    holder key;
    key.bytes = range->size;
    key.stream = *range->tag ? 0 : range->stream;
    memcpy(key.tag, range->tag, strlen(range->tag) + 1);
    holder **known = tfind(&key, &tally->holders, compare_holders);
    if (known) {
        (*known)->bytes += range->size;
        return;
    }
    holder *added = malloc(sizeof *added);
    if (added)
        *added = key;
    if (!added || !tsearch(added, &tally->holders, compare_holders)) {
        free(added);
        tally->incomplete = true;
    }
}

static void visit_pool(void *context, const gpumem_pool_info *info, const gpumem_stats *stats)
{
    summary *summary = ((tally *)context)->summary;
    summary->info = *info;
    summary->stats = *stats;
}

static void visit_block(void *context, const gpumem_block_info *block)
{
    (void)block;
    ((tally *)context)->summary->block_count++;
}

static void visit_range(void *context, const gpumem_range_info *range)
{
    summary *summary = ((tally *)context)->summary;
    if (range->state == GPUMEM_RANGE_LIVE) {
        count_holder(context, range);
        return;
    }
    *(range->state == GPUMEM_RANGE_FREE ? &summary->free_bytes : &summary->pending_bytes) +=
        range->size;
    summary->largest_hole = most(summary->largest_hole, range->size);
}

static void rank(summary *summary, const holder *ranked)
{
    size_t place = summary->holder_count;
    for (; place && summary->holders[place - 1].bytes < ranked->bytes; place--)
        if (place < SUMMARY_HOLDERS)
            summary->holders[place] = summary->holders[place - 1];
    if (place < SUMMARY_HOLDERS)
        summary->holders[place] = *ranked;
    summary->holder_count += summary->holder_count < SUMMARY_HOLDERS;
}

gpumem_status summary_make(pool *pool, summary *out)
{
    *out = (summary){0};
    tally tally = {.summary = out};
    gpumem_visitor visitor = {
        .context = &tally, .pool = visit_pool, .block = visit_block, .range = visit_range};
    gpumem_status status = snapshot_visit(pool, &visitor);
    while (tally.holders) {
        holder *root = *(holder **)tally.holders;
        tdelete(root, &tally.holders, compare_holders);
        rank(out, root);
        free(root);
    }
    return tally.incomplete ? FAIL_NO_HOST_MEMORY("a report") : status;
}
