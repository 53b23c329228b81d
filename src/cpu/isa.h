/*
 * Instruction sets. Each file in cpu/kernels/ is compiled once for every set of the architecture, and
 * exports a table of functions named ISA_SYMBOL(stem): the stem, an underscore and the set's name. The
 * family's reference code defines the table stem_scalar.
 */
#ifndef GPUCORE_CPU_ISA_H
#define GPUCORE_CPU_ISA_H

typedef enum gpucore_isa { ISA_SCALAR, ISA_AVX2, ISA_AVX512, ISA_NEON } gpucore_isa;

#define ISA_JOIN(stem, isa) stem##_##isa
#define ISA_EXPAND(stem, isa) ISA_JOIN(stem, isa)
#define ISA_SYMBOL(stem) ISA_EXPAND(stem, GPUCORE_ISA)

#define ISA_DECLARE(type, stem) extern const type stem##_scalar, stem##_avx2, stem##_avx512, stem##_neon

/* A pointer to the table for `isa`. */
#if defined(__x86_64__)
#define ISA_PICK(isa, stem)                                                                                  \
    ((isa) == ISA_AVX512 ? &stem##_avx512 : (isa) == ISA_AVX2 ? &stem##_avx2 : &stem##_scalar)
#elif defined(__aarch64__)
#define ISA_PICK(isa, stem) ((isa) == ISA_NEON ? &stem##_neon : &stem##_scalar)
#else
#define ISA_PICK(isa, stem) ((void)(isa), &stem##_scalar)
#endif

#endif
