#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "numeric/types.h"

/* A failure that the library recovers from gets no further than `cause`. */
static _Thread_local char cause[ERROR_TEXT_BYTES];
static _Thread_local char last_error[ERROR_TEXT_BYTES + 64];

const char *gpucore_cause(void)
{
    return cause;
}

const char *gpucore_last_error(void)
{
    return last_error;
}

gpucore_status gpucore_fail(gpucore_status status, const char *format, ...)
{
    char text[ERROR_TEXT_BYTES]; /* an argument may be the earlier cause */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(cause, text, strlen(text) + 1);
    return status;
}

void gpucore_prefix_error(const char *function)
{
    (void)snprintf(last_error, sizeof last_error, "%s: %s", function, cause);
}

const char *gpucore_status_name(gpucore_status status)
{
    static const char *const names[] = {"GPUCORE_OK",
                                        "GPUCORE_ERROR_ARGUMENT",
                                        "GPUCORE_ERROR_NO_DEVICE",
                                        "GPUCORE_ERROR_NO_MEMORY",
                                        "GPUCORE_ERROR_OVERFLOW",
                                        "GPUCORE_ERROR_UNSUPPORTED",
                                        "GPUCORE_ERROR_DEVICE"};
    return (unsigned)status <= GPUCORE_ERROR_DEVICE ? names[status] : "an unknown status";
}

const char *gpucore_type_name(gpucore_type type)
{
    static const char *const names[] = {"i8",  "u8",  "i16", "u16",  "i32", "u32",
                                        "i64", "u64", "f16", "bf16", "f32", "f64"};
    return type_is_valid(type) ? names[type - GPUCORE_I8] : "an unknown type";
}

const char *gpucore_op_name(gpucore_op op)
{
    static const char *const elementwise[] = {
        "GPUCORE_ADD",           "GPUCORE_SUBTRACT",           "GPUCORE_MULTIPLY", "GPUCORE_DIVIDE",
        "GPUCORE_ADD_SATURATED", "GPUCORE_SUBTRACT_SATURATED", "GPUCORE_LESS",     "GPUCORE_LESS_EQUAL",
        "GPUCORE_GREATER",       "GPUCORE_GREATER_EQUAL",      "GPUCORE_EQUAL",    "GPUCORE_NOT_EQUAL"};
    static const char *const reductions[] = {"GPUCORE_SUM",   "GPUCORE_ARGMIN",       "GPUCORE_ARGMAX",
                                             "GPUCORE_MEAN",  "GPUCORE_VARIANCE",     "GPUCORE_STDDEV",
                                             "GPUCORE_NORM1", "GPUCORE_NORM2",        "GPUCORE_NORM_INF",
                                             "GPUCORE_COUNT", "GPUCORE_COUNT_NONZERO"};
    if (op == GPUCORE_MIN || op == GPUCORE_MAX)
        return op == GPUCORE_MIN ? "GPUCORE_MIN" : "GPUCORE_MAX";
    if (op >= GPUCORE_ADD && op <= GPUCORE_NOT_EQUAL)
        return elementwise[op - GPUCORE_ADD];
    if (op >= GPUCORE_SUM && op <= GPUCORE_COUNT_NONZERO)
        return reductions[op - GPUCORE_SUM];
    return "an unknown operation";
}
