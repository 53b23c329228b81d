/* Argument checks that all families share. Each words its failure with the argument's name. */
#ifndef GPUCORE_API_CHECK_H
#define GPUCORE_API_CHECK_H

#include "core/error.h"

/* Refuses NULL. */
gpucore_status gpucore_check_pointer(const char *name, const void *pointer);

/* A known type, a good window and pitch, aligned elements, data unless empty, and an extent and element
 * count that fit size_t. */
gpucore_status gpucore_check_input(const char *name, const gpucore_view *view);

/* The same, and also writable and not overlapping itself. */
gpucore_status gpucore_check_output(const char *name, const gpucore_view *view);

/* Refuses checked views that share a byte. */
gpucore_status gpucore_check_apart(const char *out_name, const gpucore_view *out, const char *name,
                                   const gpucore_view *view);

/* The same, but allows the identical view, for work in place. */
gpucore_status gpucore_check_apart_or_same(const char *out_name, const gpucore_view *out, const char *name,
                                           const gpucore_view *view);

/* Gives `view` the shape of `model` by repeating a single row or column with a stride of 0. */
gpucore_status gpucore_check_repeated(const char *name, gpucore_view *view, const char *model_name,
                                      const gpucore_view *model);

/* Accepts one row or one column, and turns it into a row. */
gpucore_status gpucore_check_vector(const char *name, gpucore_view *view);

#endif
