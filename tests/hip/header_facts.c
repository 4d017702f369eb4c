/* The facts as the plugin's own types have them. */
#include "../../plugins/hip/types.h"

#include "header_facts.h"

const struct fact own_facts[] = {HIP_FACTS};
const struct fact own_paging_facts[] = {HIP_PAGING_FACTS};
const int own_first_paging_release = HIP_FIRST_PAGING_RELEASE;
const int own_release_unit = HIP_RELEASE_UNIT;
