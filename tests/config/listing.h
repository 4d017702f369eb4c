/* Loads a configuration and lists it as text, which tests can compare whole. */
#ifndef TESTS_CONFIG_LISTING_H
#define TESTS_CONFIG_LISTING_H

#include "config/config.h"
#include "config/scratch.h"

typedef struct listing {
    char values[1 << 15];  /* lines of "[section] key = text" */
    char origins[1 << 15]; /* lines of "section.key origin:line" */
} listing;

/* Sends warnings to scratch_log, with "host" as the only backend. */
gpumem_status list_config(const config_sources *sources, listing *out);

#endif
