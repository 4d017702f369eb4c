/* The facts as the plugin's own types have them. */
#include "../../plugins/hip/types.h"

#include "header_facts.h"

const struct fact own_facts[] = {HIP_FACTS};
const struct fact own_paging_facts[] = {HIP_PAGING_FACTS};
const int own_major_unit = HIP_RELEASE(1, 0), own_minor_unit = HIP_RELEASE(0, 1);
