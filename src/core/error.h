/* The wording of failures. Two functions are exported for libgpucore_gl, but are not public. */
#ifndef GPUCORE_CORE_ERROR_H
#define GPUCORE_CORE_ERROR_H

#include <gpucore.h>

enum { ERROR_TEXT_BYTES = 512 };

/* Words the cause of this thread's failure, and returns `status`. */
__attribute__((cold, format(printf, 2, 3), visibility("default"))) gpucore_status
gpucore_fail(gpucore_status status, const char *format, ...);

const char *gpucore_cause(void);

__attribute__((cold, visibility("default"))) void gpucore_prefix_error(const char *function);

/* Every public function returns through this, which makes its name and the cause the last error. */
static inline gpucore_status gpucore_report(const char *function, gpucore_status status)
{
    if (status != GPUCORE_OK)
        gpucore_prefix_error(function);
    return status;
}

/* "f32", "GPUCORE_SUM"; a value outside the enum gives "an unknown type", "an unknown operation". */
const char *gpucore_type_name(gpucore_type type);
const char *gpucore_op_name(gpucore_op op);

#endif
