/* The known word that a misspelt one is closest to. */
#ifndef GPUMEM_CONFIG_NEAREST_H
#define GPUMEM_CONFIG_NEAREST_H

#include <stddef.h>

/* Set `word`, zero the rest, and offer each candidate. */
typedef struct nearest {
    const char *word;
    const char *best; /* NULL until a candidate was offered; the first wins a tie */
    size_t distance;  /* the letters to add, drop or change */
} nearest;

void nearest_offer(nearest *search, const char *candidate);

#endif
