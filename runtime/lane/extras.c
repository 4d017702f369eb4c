/* Extras: a buffer's tag text, and the work that other timelines have on it. */
#include "lane/extras.h"

#include "base/text.h"

#include <string.h>

typedef struct text_part {
    struct text_part *next;
    char text[CACHE_LINE - sizeof(void *)];
} text_part;

FITS_A_RECORD(use);
FITS_A_RECORD(claim);
FITS_A_RECORD(extras);

extras *extras_of(record_cache *records, range *buffer)
{
    if (!buffer->extras) {
        buffer->extras = record_take(records);
        *buffer->extras = (extras){0};
    }
    return buffer->extras;
}

static void remove_use(record_cache *records, use **link)
{
    use *removed = *link;
    *link = removed->next;
    timeline_unpin(removed->timeline);
    record_put(records, removed);
}

void extras_clear(record_cache *records, extras *extras)
{
    if (extras->has_resource)
        resource_finish(extras->resource);
    while (extras->uses)
        remove_use(records, &extras->uses);
    while (!extras->imported && extras->transfers)
        remove_use(records, &extras->transfers);
    while (extras->text) {
        text_part *part = extras->text;
        extras->text = part->next;
        record_put(records, part);
    }
}

/* The text is copied, not interned, so that tags that never repeat cost nothing after release. */
void extras_set_text(record_cache *records, extras *extras, const char *text)
{
    size_t length = text_prefix_length(text, TAG_LIMIT);
    for (text_part **link = &extras->text; length; link = &(*link)->next) {
        text_part *part = record_take(records);
        size_t count = (size_t)least(length, sizeof part->text);
        *part = (text_part){0};
        memcpy(part->text, text, count);
        text += count;
        length -= count;
        *link = part;
    }
}

size_t extras_get_text(const extras *extras, char text[TAG_LIMIT + 1])
{
    size_t length = 0;
    for (const text_part *part = extras ? extras->text : NULL; part; part = part->next) {
        size_t count = strnlen(part->text, sizeof part->text);
        memcpy(text + length, part->text, count);
        length += count;
    }
    text[length] = '\0';
    return length;
}

/* Finished streams are dropped on the way, or a buffer that outlives many would pin them all. */
use *extras_add_use(record_cache *records, range *buffer, timeline *user)
{
    if (!records_ensure(records, 2))
        return NULL;
    use **link = &extras_of(records, buffer)->uses;
    while (*link && (*link)->timeline != user) {
        if (timeline_is_finished((*link)->timeline))
            remove_use(records, link);
        else
            link = &(*link)->next;
    }
    if (!*link) {
        use *added = record_take(records);
        *added = (use){.timeline = timeline_pin(user)};
        *link = added;
    }
    return *link;
}

void extras_drop_ended_uses(record_cache *records, range *buffer)
{
    for (use **link = buffer->extras ? &buffer->extras->uses : NULL; link && *link;) {
        if (use_is_over(*link))
            remove_use(records, link);
        else
            link = &(*link)->next;
    }
}

void extras_add_own_use(record_cache *records, range *buffer, timeline *own)
{
    extras *extras = extras_of(records, buffer);
    use *added = record_take(records);
    *added = (use){.next = extras->uses, .timeline = timeline_pin(own), .ordered = true};
    extras->uses = added;
}

void extras_replace_user(record_cache *records, use *record, timeline *user, timeline *also)
{
    if (also && !records_ensure(records, 1))
        return;
    if (also) {
        use *added = record_take(records);
        *added = (use){.next = record->next, .timeline = timeline_pin(also)};
        record->next = added;
    }
    timeline_unpin(record->timeline);
    record->timeline = timeline_pin(user);
}

/* A later transfer on the same stream stands for earlier ones within its range. Past a limit the
 * oldest are merged, so that a buffer which is never mapped gathers no long list. */
bool extras_add_transfer(record_cache *records, range *buffer, const use *transfer)
{
    if (!records_ensure(records, 2))
        return false;
    use *added = record_take(records);
    *added = *transfer;
    timeline_pin(added->timeline);
    extras *extras = extras_of(records, buffer);
    use *oldest_kept = NULL;
    size_t kept = 0;
    for (use **link = &extras->transfers; *link;) {
        use *each = *link;
        bool same_stream = each->timeline == added->timeline && each->value <= added->value;
        if (timeline_reached(each->timeline, each->value) ||
            (same_stream && each->start >= added->start && each->end <= added->end)) {
            remove_use(records, link);
        } else if (same_stream && kept >= TRANSFERS_REMEMBERED) {
            oldest_kept->start = least(oldest_kept->start, each->start);
            oldest_kept->end = most(oldest_kept->end, each->end);
            oldest_kept->value = most(oldest_kept->value, each->value);
            remove_use(records, link);
        } else {
            if (same_stream) {
                oldest_kept = each;
                kept++;
            }
            link = &each->next;
        }
    }
    added->next = extras->transfers;
    extras->transfers = added;
    return true;
}
