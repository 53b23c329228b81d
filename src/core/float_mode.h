/* The default floating-point mode: round to nearest, keep subnormals, trap nothing. */
#ifndef GPUCORE_CORE_FLOAT_MODE_H
#define GPUCORE_CORE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
enum { FLOAT_MODE_DEFAULT = 0x1f80, FLOAT_MODE_FLAGS = 0x3f, FLOAT_MODE_UPWARD = 0x5f80 };

static inline uint64_t float_mode_read(void)
{
    uint32_t mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static inline void float_mode_write(uint64_t mode)
{
    const uint32_t word = (uint32_t)mode;
    __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
}
#elif defined(__aarch64__)
enum { FLOAT_MODE_DEFAULT = 0, FLOAT_MODE_FLAGS = 0, FLOAT_MODE_UPWARD = 1 << 22 };

static inline uint64_t float_mode_read(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_write(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#include <fenv.h>

/* C offers the rounding direction alone. */
enum { FLOAT_MODE_DEFAULT = FE_TONEAREST, FLOAT_MODE_FLAGS = 0, FLOAT_MODE_UPWARD = FE_UPWARD };

static inline uint64_t float_mode_read(void)
{
    return (uint64_t)fegetround();
}

static inline void float_mode_write(uint64_t mode)
{
    fesetround((int)mode);
}
#endif

/* Sets the default mode, and returns the caller's for float_mode_leave(). The compiler may move arithmetic
 * on registers across either, so what they guard belongs in a function that is not inlined. */
static inline uint64_t float_mode_enter(void)
{
    const uint64_t mode = float_mode_read();
    if ((mode & ~(uint64_t)FLOAT_MODE_FLAGS) != FLOAT_MODE_DEFAULT)
        float_mode_write(FLOAT_MODE_DEFAULT);
    return mode;
}

static inline void float_mode_leave(uint64_t mode)
{
    if ((mode & ~(uint64_t)FLOAT_MODE_FLAGS) != FLOAT_MODE_DEFAULT)
        float_mode_write(mode);
}

#endif
