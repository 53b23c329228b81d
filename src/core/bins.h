/* The host's part in the bin rule. Each function needs the default floating-point mode. */
#ifndef GPUCORE_CORE_BINS_H
#define GPUCORE_CORE_BINS_H

#include "numeric/bins.h"

/* Refuses even edges that are not finite and strictly ascending once rounded for the data. */
gpucore_status gpucore_bins_check_even(const bin_rule *rule);

/* Refuses given edges, which the host must be able to read, that descend or hold a NaN. */
gpucore_status gpucore_bins_check_given(const bin_rule *rule);

/* The line that brackets the slots of checked even bins. */
bin_line gpucore_bins_even_line(const bin_rule *rule);

#endif
