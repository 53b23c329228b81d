/* Exact answers to whether views share bytes. The views have passed gpucore_check_input(). */
#ifndef GPUCORE_API_OVERLAP_H
#define GPUCORE_API_OVERLAP_H

#include <gpucore.h>

/* Two of the view's elements have one address. */
bool gpucore_view_overlaps_itself(const gpucore_view *view);

/* Some byte belongs to an element of each. Takes constant time for windows, columns and fields of one
 * array, and for any strides no more steps than the larger view has elements, times a constant. */
bool gpucore_views_overlap(const gpucore_view *a, const gpucore_view *b);

#endif
