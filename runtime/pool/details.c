/* A buffer's optional details: its tag text and the streams that used it. */
#include "pool/details.h"

#include <string.h>

details *details_of(lane *lane, range *buffer)
{
    if (!buffer->details) {
        buffer->details = &stock_take(&lane->stock)->details;
        *buffer->details = (details){0};
    }
    return buffer->details;
}

static void remove_use(lane *lane, use **link)
{
    use *removed = *link;
    *link = removed->next;
    timeline_unpin(removed->timeline);
    stock_put(&lane->stock, removed);
}

void details_clear(lane *lane, details *details)
{
    while (details->uses)
        remove_use(lane, &details->uses);
    while (details->text) {
        text_part *part = details->text;
        details->text = part->next;
        stock_put(&lane->stock, part);
    }
}

void details_free(lane *lane, details *details)
{
    if (!details)
        return;
    details_clear(lane, details);
    stock_put(&lane->stock, details);
}

/* The text is copied, not interned, so that tags that never repeat cost nothing after release. */
void details_set_text(lane *lane, details *details, const char *text)
{
    size_t length = strnlen(text, TAG_LIMIT);
    for (int i = 0; i < 3 && length && (text[length] & 0xC0) == 0x80; i++)
        length--; /* the limit fell inside a UTF-8 character */
    for (text_part **link = &details->text; length; link = &(*link)->next) {
        text_part *part = &stock_take(&lane->stock)->text;
        size_t count = (size_t)least(length, sizeof part->text);
        *part = (text_part){0};
        memcpy(part->text, text, count);
        text += count;
        length -= count;
        *link = part;
    }
}

size_t details_get_text(const details *details, char text[TAG_LIMIT + 1])
{
    size_t length = 0;
    for (const text_part *part = details ? details->text : NULL; part; part = part->next) {
        size_t count = strnlen(part->text, sizeof part->text);
        memcpy(text + length, part->text, count);
        length += count;
    }
    text[length] = '\0';
    return length;
}

/* Finished streams are dropped on the way, or a buffer that outlives many would pin them all. */
use *details_add_use(lane *lane, range *buffer, timeline *user)
{
    if (!stock_ensure(&lane->stock, 2))
        return NULL;
    use **link = &details_of(lane, buffer)->uses;
    while (*link && (*link)->timeline != user) {
        if (timeline_finished((*link)->timeline))
            remove_use(lane, link);
        else
            link = &(*link)->next;
    }
    if (!*link) {
        use *added = &stock_take(&lane->stock)->use;
        *added = (use){.timeline = user};
        timeline_pin(user);
        *link = added;
    }
    return *link;
}

bool uses_are_over(const details *details)
{
    for (const use *each = details ? details->uses : NULL; each; each = each->next)
        if (!timeline_reached(each->timeline, each->value))
            return false;
    return true;
}
