/* The known word that a misspelt one is closest to, by Levenshtein distance. */
#include "config/nearest.h"

#include "config/syntax.h"

#include <string.h>

static size_t smaller(size_t left, size_t right)
{
    return left < right ? left : right;
}

void nearest_offer(nearest *search, const char *candidate)
{
    size_t length = strnlen(search->word, NAME_LENGTH_LIMIT);
    size_t row[NAME_LENGTH_LIMIT + 1];
    for (size_t i = 0; i <= NAME_LENGTH_LIMIT; i++)
        row[i] = i;
    for (const char *letter = candidate; *letter; letter++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t changed = diagonal + (search->word[i - 1] != *letter);
            diagonal = row[i];
            row[i] = smaller(changed, smaller(row[i], row[i - 1]) + 1);
        }
    }
    if (!search->best || row[length] < search->distance) {
        search->best = candidate;
        search->distance = row[length];
    }
}
