/* A view constructor cannot fail. It marks its result with one of these types, which every call refuses. */
#ifndef GPUCORE_API_VIEW_H
#define GPUCORE_API_VIEW_H

#include <gpucore.h>

/* The strides hold the rows and columns that were asked for; the shape is that of the parent. */
#define VIEW_BAD_WINDOW ((gpucore_type)(GPUCORE_I8 - 1))
/* The row stride holds the pitch, and the column stride the bytes of a row. */
#define VIEW_BAD_PITCH ((gpucore_type)(GPUCORE_I8 - 2))

#endif
