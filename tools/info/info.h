/* The findings of gpumem info, as the JSON document that docs/command.md describes. */
#ifndef GPUMEM_INFO_INFO_H
#define GPUMEM_INFO_INFO_H

#include "command.h"

#include <jansson.h>

/* Has every key, whatever goes wrong; "error" says what did. */
json_t *info_gather(const command_line *line);

#endif
