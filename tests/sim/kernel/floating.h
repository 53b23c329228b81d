/* Floating-point intrinsics. Kernels run in the default mode, whatever the caller's. */
#ifndef GPUCORE_SIMULATOR_FLOATING_H
#define GPUCORE_SIMULATOR_FLOATING_H

#include <fenv.h>

inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }

#define __float_as_int simulator_bit_cast<int, float>
#define __float_as_uint simulator_bit_cast<unsigned, float>
#define __int_as_float simulator_bit_cast<float, int>
#define __uint_as_float simulator_bit_cast<float, unsigned>
#define __double_as_longlong simulator_bit_cast<long long, double>
#define __longlong_as_double simulator_bit_cast<double, long long>

inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline double __hiloint2double(int high, int low)
{
    return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}
inline float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }

inline void simulator_set_rounding(int mode)
{
#ifdef __x86_64__
    /* fesetround also sets the x87 unit, which is several times slower. */
    const unsigned control = 0x1f80 | mode << 3;
    __asm__ volatile("ldmxcsr %0" : : "m"(control) : "memory");
#else
    fesetround(mode);
#endif
}

enum class simulator_float { add, subtract, multiply, divide, fma, sqrt, convert };

/* One operation, rounded to Result in `mode`. Being volatile keeps it between the changes of mode. */
template <simulator_float op, int mode, typename Result, typename Operand>
Result simulator_rounded(Operand x, Operand y = 0, Operand z = 0)
{
    const volatile Operand a = x, b = y, c = z;
    volatile Result result;
    if constexpr (mode != FE_TONEAREST)
        simulator_set_rounding(mode);
    if constexpr (op == simulator_float::add)
        result = a + b;
    else if constexpr (op == simulator_float::subtract)
        result = a - b;
    else if constexpr (op == simulator_float::multiply)
        result = a * b;
    else if constexpr (op == simulator_float::divide)
        result = a / b;
    else if constexpr (op == simulator_float::fma)
        result = fma(a, b, c);
    else if constexpr (op == simulator_float::sqrt)
        result = sqrt(a);
    else
        result = Result(a);
    if constexpr (mode != FE_TONEAREST)
        simulator_set_rounding(FE_TONEAREST);
    return result;
}

/* Saturates. NaN gives 0 from f32 to 32 bits, and otherwise the top bit alone. */
template <int mode, typename Integer, typename Real>
Integer simulator_to_integer(Real x)
{
    constexpr Integer top_bit = Integer(1ULL << (8 * sizeof(Integer) - 1));
    constexpr Integer lowest = top_bit < 0 ? top_bit : 0, highest = ~lowest;
    if (x != x)
        return sizeof(Real) == 4 && sizeof(Integer) == 4 ? 0 : top_bit;
    x = mode == FE_UPWARD       ? ceil(x)
        : mode == FE_DOWNWARD   ? floor(x)
        : mode == FE_TOWARDZERO ? trunc(x)
                                : rint(x);
    return x <= Real(lowest) ? lowest : x >= Real(highest) ? highest : Integer(x);
}

#define __fadd_rn simulator_rounded<simulator_float::add, FE_TONEAREST, float, float>
#define __fsub_rn simulator_rounded<simulator_float::subtract, FE_TONEAREST, float, float>
#define __fmul_rn simulator_rounded<simulator_float::multiply, FE_TONEAREST, float, float>
#define __fdiv_rn simulator_rounded<simulator_float::divide, FE_TONEAREST, float, float>
#define __fsqrt_rn simulator_rounded<simulator_float::sqrt, FE_TONEAREST, float, float>
#define __fmaf_rn simulator_rounded<simulator_float::fma, FE_TONEAREST, float, float>
#define __int2float_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, float, int>
#define __float2int_rn simulator_to_integer<FE_TONEAREST, int, float>
#define __uint2float_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, float, unsigned>
#define __float2uint_rn simulator_to_integer<FE_TONEAREST, unsigned, float>
#define __ll2float_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, float, long long>
#define __float2ll_rn simulator_to_integer<FE_TONEAREST, long long, float>
#define __ull2float_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, float, unsigned long long>
#define __float2ull_rn simulator_to_integer<FE_TONEAREST, unsigned long long, float>
#define __dadd_rn simulator_rounded<simulator_float::add, FE_TONEAREST, double, double>
#define __dsub_rn simulator_rounded<simulator_float::subtract, FE_TONEAREST, double, double>
#define __dmul_rn simulator_rounded<simulator_float::multiply, FE_TONEAREST, double, double>
#define __ddiv_rn simulator_rounded<simulator_float::divide, FE_TONEAREST, double, double>
#define __dsqrt_rn simulator_rounded<simulator_float::sqrt, FE_TONEAREST, double, double>
#define __fma_rn simulator_rounded<simulator_float::fma, FE_TONEAREST, double, double>
#define __int2double_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, double, int>
#define __double2int_rn simulator_to_integer<FE_TONEAREST, int, double>
#define __uint2double_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, double, unsigned>
#define __double2uint_rn simulator_to_integer<FE_TONEAREST, unsigned, double>
#define __ll2double_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, double, long long>
#define __double2ll_rn simulator_to_integer<FE_TONEAREST, long long, double>
#define __ull2double_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, double, unsigned long long>
#define __double2ull_rn simulator_to_integer<FE_TONEAREST, unsigned long long, double>
#define __double2float_rn simulator_rounded<simulator_float::convert, FE_TONEAREST, float, double>

#define __fadd_rz simulator_rounded<simulator_float::add, FE_TOWARDZERO, float, float>
#define __fsub_rz simulator_rounded<simulator_float::subtract, FE_TOWARDZERO, float, float>
#define __fmul_rz simulator_rounded<simulator_float::multiply, FE_TOWARDZERO, float, float>
#define __fdiv_rz simulator_rounded<simulator_float::divide, FE_TOWARDZERO, float, float>
#define __fsqrt_rz simulator_rounded<simulator_float::sqrt, FE_TOWARDZERO, float, float>
#define __fmaf_rz simulator_rounded<simulator_float::fma, FE_TOWARDZERO, float, float>
#define __int2float_rz simulator_rounded<simulator_float::convert, FE_TOWARDZERO, float, int>
#define __float2int_rz simulator_to_integer<FE_TOWARDZERO, int, float>
#define __uint2float_rz simulator_rounded<simulator_float::convert, FE_TOWARDZERO, float, unsigned>
#define __float2uint_rz simulator_to_integer<FE_TOWARDZERO, unsigned, float>
#define __ll2float_rz simulator_rounded<simulator_float::convert, FE_TOWARDZERO, float, long long>
#define __float2ll_rz simulator_to_integer<FE_TOWARDZERO, long long, float>
#define __ull2float_rz simulator_rounded<simulator_float::convert, FE_TOWARDZERO, float, unsigned long long>
#define __float2ull_rz simulator_to_integer<FE_TOWARDZERO, unsigned long long, float>
#define __dadd_rz simulator_rounded<simulator_float::add, FE_TOWARDZERO, double, double>
#define __dsub_rz simulator_rounded<simulator_float::subtract, FE_TOWARDZERO, double, double>
#define __dmul_rz simulator_rounded<simulator_float::multiply, FE_TOWARDZERO, double, double>
#define __ddiv_rz simulator_rounded<simulator_float::divide, FE_TOWARDZERO, double, double>
#define __dsqrt_rz simulator_rounded<simulator_float::sqrt, FE_TOWARDZERO, double, double>
#define __fma_rz simulator_rounded<simulator_float::fma, FE_TOWARDZERO, double, double>
#define __double2int_rz simulator_to_integer<FE_TOWARDZERO, int, double>
#define __double2uint_rz simulator_to_integer<FE_TOWARDZERO, unsigned, double>
#define __ll2double_rz simulator_rounded<simulator_float::convert, FE_TOWARDZERO, double, long long>
#define __double2ll_rz simulator_to_integer<FE_TOWARDZERO, long long, double>
#define __ull2double_rz simulator_rounded<simulator_float::convert, FE_TOWARDZERO, double, unsigned long long>
#define __double2ull_rz simulator_to_integer<FE_TOWARDZERO, unsigned long long, double>
#define __double2float_rz simulator_rounded<simulator_float::convert, FE_TOWARDZERO, float, double>

#define __fadd_ru simulator_rounded<simulator_float::add, FE_UPWARD, float, float>
#define __fsub_ru simulator_rounded<simulator_float::subtract, FE_UPWARD, float, float>
#define __fmul_ru simulator_rounded<simulator_float::multiply, FE_UPWARD, float, float>
#define __fdiv_ru simulator_rounded<simulator_float::divide, FE_UPWARD, float, float>
#define __fsqrt_ru simulator_rounded<simulator_float::sqrt, FE_UPWARD, float, float>
#define __fmaf_ru simulator_rounded<simulator_float::fma, FE_UPWARD, float, float>
#define __int2float_ru simulator_rounded<simulator_float::convert, FE_UPWARD, float, int>
#define __float2int_ru simulator_to_integer<FE_UPWARD, int, float>
#define __uint2float_ru simulator_rounded<simulator_float::convert, FE_UPWARD, float, unsigned>
#define __float2uint_ru simulator_to_integer<FE_UPWARD, unsigned, float>
#define __ll2float_ru simulator_rounded<simulator_float::convert, FE_UPWARD, float, long long>
#define __float2ll_ru simulator_to_integer<FE_UPWARD, long long, float>
#define __ull2float_ru simulator_rounded<simulator_float::convert, FE_UPWARD, float, unsigned long long>
#define __float2ull_ru simulator_to_integer<FE_UPWARD, unsigned long long, float>
#define __dadd_ru simulator_rounded<simulator_float::add, FE_UPWARD, double, double>
#define __dsub_ru simulator_rounded<simulator_float::subtract, FE_UPWARD, double, double>
#define __dmul_ru simulator_rounded<simulator_float::multiply, FE_UPWARD, double, double>
#define __ddiv_ru simulator_rounded<simulator_float::divide, FE_UPWARD, double, double>
#define __dsqrt_ru simulator_rounded<simulator_float::sqrt, FE_UPWARD, double, double>
#define __fma_ru simulator_rounded<simulator_float::fma, FE_UPWARD, double, double>
#define __double2int_ru simulator_to_integer<FE_UPWARD, int, double>
#define __double2uint_ru simulator_to_integer<FE_UPWARD, unsigned, double>
#define __ll2double_ru simulator_rounded<simulator_float::convert, FE_UPWARD, double, long long>
#define __double2ll_ru simulator_to_integer<FE_UPWARD, long long, double>
#define __ull2double_ru simulator_rounded<simulator_float::convert, FE_UPWARD, double, unsigned long long>
#define __double2ull_ru simulator_to_integer<FE_UPWARD, unsigned long long, double>
#define __double2float_ru simulator_rounded<simulator_float::convert, FE_UPWARD, float, double>

#define __fadd_rd simulator_rounded<simulator_float::add, FE_DOWNWARD, float, float>
#define __fsub_rd simulator_rounded<simulator_float::subtract, FE_DOWNWARD, float, float>
#define __fmul_rd simulator_rounded<simulator_float::multiply, FE_DOWNWARD, float, float>
#define __fdiv_rd simulator_rounded<simulator_float::divide, FE_DOWNWARD, float, float>
#define __fsqrt_rd simulator_rounded<simulator_float::sqrt, FE_DOWNWARD, float, float>
#define __fmaf_rd simulator_rounded<simulator_float::fma, FE_DOWNWARD, float, float>
#define __int2float_rd simulator_rounded<simulator_float::convert, FE_DOWNWARD, float, int>
#define __float2int_rd simulator_to_integer<FE_DOWNWARD, int, float>
#define __uint2float_rd simulator_rounded<simulator_float::convert, FE_DOWNWARD, float, unsigned>
#define __float2uint_rd simulator_to_integer<FE_DOWNWARD, unsigned, float>
#define __ll2float_rd simulator_rounded<simulator_float::convert, FE_DOWNWARD, float, long long>
#define __float2ll_rd simulator_to_integer<FE_DOWNWARD, long long, float>
#define __ull2float_rd simulator_rounded<simulator_float::convert, FE_DOWNWARD, float, unsigned long long>
#define __float2ull_rd simulator_to_integer<FE_DOWNWARD, unsigned long long, float>
#define __dadd_rd simulator_rounded<simulator_float::add, FE_DOWNWARD, double, double>
#define __dsub_rd simulator_rounded<simulator_float::subtract, FE_DOWNWARD, double, double>
#define __dmul_rd simulator_rounded<simulator_float::multiply, FE_DOWNWARD, double, double>
#define __ddiv_rd simulator_rounded<simulator_float::divide, FE_DOWNWARD, double, double>
#define __dsqrt_rd simulator_rounded<simulator_float::sqrt, FE_DOWNWARD, double, double>
#define __fma_rd simulator_rounded<simulator_float::fma, FE_DOWNWARD, double, double>
#define __double2int_rd simulator_to_integer<FE_DOWNWARD, int, double>
#define __double2uint_rd simulator_to_integer<FE_DOWNWARD, unsigned, double>
#define __ll2double_rd simulator_rounded<simulator_float::convert, FE_DOWNWARD, double, long long>
#define __double2ll_rd simulator_to_integer<FE_DOWNWARD, long long, double>
#define __ull2double_rd simulator_rounded<simulator_float::convert, FE_DOWNWARD, double, unsigned long long>
#define __double2ull_rd simulator_to_integer<FE_DOWNWARD, unsigned long long, double>
#define __double2float_rd simulator_rounded<simulator_float::convert, FE_DOWNWARD, float, double>

#define __frcp_rn(x) __fdiv_rn(1, x)
#define __drcp_rn(x) __ddiv_rn(1, x)
#define __fdividef __fdiv_rn

#endif
