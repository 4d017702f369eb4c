/* Sizes on the command line, in the forms that gpumem.ini takes. */
#ifndef GPUMEM_TOOLS_SIZE_OPTION_H
#define GPUMEM_TOOLS_SIZE_OPTION_H

#include <stdint.h>

/* NULL on success. Otherwise the cause, which lasts until the next call. */
const char *size_option_parse(const char *text, uint64_t *bytes);

#endif
