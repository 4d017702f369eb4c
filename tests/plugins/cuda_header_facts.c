/* The facts as the plugin's own types have them. */
#include "../../plugins/cuda/types.h"

#include "cuda_header_facts.h"

const struct fact own_facts[] = {CUDA_FACTS};
