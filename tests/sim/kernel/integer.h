/* Integer intrinsics. */
#ifndef GPUCORE_SIMULATOR_INTEGER_H
#define GPUCORE_SIMULATOR_INTEGER_H

template <typename A, typename B>
auto min(A a, B b)
{
    const decltype(a + b) x = a, y = b;
    return y < x ? y : x;
}

template <typename A, typename B>
auto max(A a, B b)
{
    const decltype(a + b) x = a, y = b;
    return x < y ? y : x;
}

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x)
{
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(x);
}

inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline uint64_t simulator_join(unsigned low, unsigned high) { return uint64_t(high) << 32 | low; }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector)
{
    unsigned result = 0;
    for (unsigned i = 0; i < 4; i++)
        result |= unsigned(simulator_join(low, high) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift)
{
    return simulator_join(low, high) << min(shift, 32U) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift)
{
    return simulator_join(low, high) >> min(shift, 32U);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift)
{
    return __funnelshift_lc(low, high, shift % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift)
{
    return __funnelshift_rc(low, high, shift % 32);
}
inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128_t(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b)
{
    return __uint128_t(a) * b >> 64;
}

/* Element i of a word that is taken as an array of Element. */
template <typename Element>
int simulator_element(unsigned word, unsigned i)
{
    return Element(word >> 8 * sizeof(Element) * i);
}

template <typename A, typename B>
unsigned simulator_dot(unsigned a, unsigned b, unsigned sum)
{
    for (unsigned i = 0; i < 4 / sizeof(A); i++)
        sum += simulator_element<A>(a, i) * simulator_element<B>(b, i);
    return sum;
}

inline int __dp4a(int a, int b, int sum) { return simulator_dot<int8_t, int8_t>(a, b, sum); }
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum)
{
    return simulator_dot<uint8_t, uint8_t>(a, b, sum);
}
inline int __dp2a_lo(int a, int b, int sum) { return simulator_dot<int16_t, int8_t>(a, b, sum); }
inline unsigned __dp2a_lo(unsigned a, unsigned b, unsigned sum)
{
    return simulator_dot<uint16_t, uint8_t>(a, b, sum);
}
inline int __dp2a_hi(int a, int b, int sum) { return __dp2a_lo(a, b >> 16, sum); }
inline unsigned __dp2a_hi(unsigned a, unsigned b, unsigned sum) { return __dp2a_lo(a, b >> 16, sum); }

enum class simulator_packed {
    add,
    subtract,
    add_saturated,
    subtract_saturated,
    min,
    max,
    distance,
    equal,
    unequal,
    less,
    less_equal,
    greater,
    greater_equal
};

template <typename Element>
int simulator_saturate(int value)
{
    constexpr int range = 1 << 8 * sizeof(Element);
    constexpr int lowest = Element(-1) < 0 ? -range / 2 : 0;
    return min(max(value, lowest), lowest + range - 1);
}

template <typename Element>
int simulator_apply(simulator_packed op, int a, int b)
{
    switch (op) {
    case simulator_packed::add:
        return a + b;
    case simulator_packed::subtract:
        return a - b;
    case simulator_packed::add_saturated:
        return simulator_saturate<Element>(a + b);
    case simulator_packed::subtract_saturated:
        return simulator_saturate<Element>(a - b);
    case simulator_packed::min:
        return min(a, b);
    case simulator_packed::max:
        return max(a, b);
    case simulator_packed::distance:
        return max(a, b) - min(a, b);
    case simulator_packed::equal:
        return -(a == b);
    case simulator_packed::unequal:
        return -(a != b);
    case simulator_packed::less:
        return -(a < b);
    case simulator_packed::less_equal:
        return -(a <= b);
    case simulator_packed::greater:
        return -(a > b);
    default:
        return -(a >= b);
    }
}

/* Each element's result is masked by `keep`: all ones for __vcmp, 1 for __vset. */
template <typename Element, simulator_packed op, unsigned keep = ~0U>
unsigned simulator_each(unsigned a, unsigned b)
{
    constexpr unsigned bits = 8 * sizeof(Element);
    unsigned result = 0;
    for (unsigned i = 0; i < 32 / bits; i++) {
        const int element =
            simulator_apply<Element>(op, simulator_element<Element>(a, i), simulator_element<Element>(b, i));
        result |= (element & keep & ((1U << bits) - 1)) << bits * i;
    }
    return result;
}

#define __vadd2 simulator_each<uint16_t, simulator_packed::add>
#define __vsub2 simulator_each<uint16_t, simulator_packed::subtract>
#define __vcmpeq2 simulator_each<uint16_t, simulator_packed::equal>
#define __vcmpne2 simulator_each<uint16_t, simulator_packed::unequal>
#define __vseteq2 simulator_each<uint16_t, simulator_packed::equal, 1>
#define __vsetne2 simulator_each<uint16_t, simulator_packed::unequal, 1>
#define __vaddss2 simulator_each<int16_t, simulator_packed::add_saturated>
#define __vsubss2 simulator_each<int16_t, simulator_packed::subtract_saturated>
#define __vmins2 simulator_each<int16_t, simulator_packed::min>
#define __vmaxs2 simulator_each<int16_t, simulator_packed::max>
#define __vabsdiffs2 simulator_each<int16_t, simulator_packed::distance>
#define __vcmplts2 simulator_each<int16_t, simulator_packed::less>
#define __vsetlts2 simulator_each<int16_t, simulator_packed::less, 1>
#define __vcmples2 simulator_each<int16_t, simulator_packed::less_equal>
#define __vsetles2 simulator_each<int16_t, simulator_packed::less_equal, 1>
#define __vcmpgts2 simulator_each<int16_t, simulator_packed::greater>
#define __vsetgts2 simulator_each<int16_t, simulator_packed::greater, 1>
#define __vcmpges2 simulator_each<int16_t, simulator_packed::greater_equal>
#define __vsetges2 simulator_each<int16_t, simulator_packed::greater_equal, 1>
#define __vaddus2 simulator_each<uint16_t, simulator_packed::add_saturated>
#define __vsubus2 simulator_each<uint16_t, simulator_packed::subtract_saturated>
#define __vminu2 simulator_each<uint16_t, simulator_packed::min>
#define __vmaxu2 simulator_each<uint16_t, simulator_packed::max>
#define __vabsdiffu2 simulator_each<uint16_t, simulator_packed::distance>
#define __vcmpltu2 simulator_each<uint16_t, simulator_packed::less>
#define __vsetltu2 simulator_each<uint16_t, simulator_packed::less, 1>
#define __vcmpleu2 simulator_each<uint16_t, simulator_packed::less_equal>
#define __vsetleu2 simulator_each<uint16_t, simulator_packed::less_equal, 1>
#define __vcmpgtu2 simulator_each<uint16_t, simulator_packed::greater>
#define __vsetgtu2 simulator_each<uint16_t, simulator_packed::greater, 1>
#define __vcmpgeu2 simulator_each<uint16_t, simulator_packed::greater_equal>
#define __vsetgeu2 simulator_each<uint16_t, simulator_packed::greater_equal, 1>
#define __vabs2(a) __vabsdiffs2(a, 0)

#define __vadd4 simulator_each<uint8_t, simulator_packed::add>
#define __vsub4 simulator_each<uint8_t, simulator_packed::subtract>
#define __vcmpeq4 simulator_each<uint8_t, simulator_packed::equal>
#define __vcmpne4 simulator_each<uint8_t, simulator_packed::unequal>
#define __vseteq4 simulator_each<uint8_t, simulator_packed::equal, 1>
#define __vsetne4 simulator_each<uint8_t, simulator_packed::unequal, 1>
#define __vaddss4 simulator_each<int8_t, simulator_packed::add_saturated>
#define __vsubss4 simulator_each<int8_t, simulator_packed::subtract_saturated>
#define __vmins4 simulator_each<int8_t, simulator_packed::min>
#define __vmaxs4 simulator_each<int8_t, simulator_packed::max>
#define __vabsdiffs4 simulator_each<int8_t, simulator_packed::distance>
#define __vcmplts4 simulator_each<int8_t, simulator_packed::less>
#define __vsetlts4 simulator_each<int8_t, simulator_packed::less, 1>
#define __vcmples4 simulator_each<int8_t, simulator_packed::less_equal>
#define __vsetles4 simulator_each<int8_t, simulator_packed::less_equal, 1>
#define __vcmpgts4 simulator_each<int8_t, simulator_packed::greater>
#define __vsetgts4 simulator_each<int8_t, simulator_packed::greater, 1>
#define __vcmpges4 simulator_each<int8_t, simulator_packed::greater_equal>
#define __vsetges4 simulator_each<int8_t, simulator_packed::greater_equal, 1>
#define __vaddus4 simulator_each<uint8_t, simulator_packed::add_saturated>
#define __vsubus4 simulator_each<uint8_t, simulator_packed::subtract_saturated>
#define __vminu4 simulator_each<uint8_t, simulator_packed::min>
#define __vmaxu4 simulator_each<uint8_t, simulator_packed::max>
#define __vabsdiffu4 simulator_each<uint8_t, simulator_packed::distance>
#define __vcmpltu4 simulator_each<uint8_t, simulator_packed::less>
#define __vsetltu4 simulator_each<uint8_t, simulator_packed::less, 1>
#define __vcmpleu4 simulator_each<uint8_t, simulator_packed::less_equal>
#define __vsetleu4 simulator_each<uint8_t, simulator_packed::less_equal, 1>
#define __vcmpgtu4 simulator_each<uint8_t, simulator_packed::greater>
#define __vsetgtu4 simulator_each<uint8_t, simulator_packed::greater, 1>
#define __vcmpgeu4 simulator_each<uint8_t, simulator_packed::greater_equal>
#define __vsetgeu4 simulator_each<uint8_t, simulator_packed::greater_equal, 1>
#define __vabs4(a) __vabsdiffs4(a, 0)

#endif
