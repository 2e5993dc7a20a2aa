/* Each file in kernels/cpu/ is compiled once for each instruction set, and exports one table of functions:
 *
 *   TY_ISA_TABLES(ty_rows_kernels, ty_rows)                  in its header; ty_rows(isa) returns a table
 *   const ty_rows_kernels TY_ISA_SYMBOL(ty_rows) = {...};    in the file
 *
 * The build defines TY_ISA as the set's name, and with it TY_BUILD_AVX2, TY_BUILD_AVX512 or TY_BUILD_BF16
 * (which comes with TY_BUILD_AVX512). With TY_BUILD_STANDIN the compiler has only AVX2, so the wider code
 * must use portable stand-ins for its intrinsics. */
#ifndef TY_KERNELS_CPU_ISA_H
#define TY_KERNELS_CPU_ISA_H

/* Each includes the ones before it. The baseline is SSE2 on x86-64 and NEON on arm64. */
typedef enum ty_isa { TY_ISA_BASELINE, TY_ISA_AVX2, TY_ISA_AVX512, TY_ISA_AVX512BF16, TY_ISA_COUNT } ty_isa;

/* The formats that vector code reads and writes. The values are those of ty_dtype, so a cast converts. */
typedef enum ty_format { TY_FORMAT_F32 = 1, TY_FORMAT_F16 = 10, TY_FORMAT_BF16 = 16 } ty_format;

#define TY_ISA_JOIN(name, isa) name##_##isa
#define TY_ISA_SUFFIXED(name, isa) TY_ISA_JOIN(name, isa)
#define TY_ISA_SYMBOL(name) TY_ISA_SUFFIXED(name, TY_ISA)

#if defined(__x86_64__)
#define TY_ISA_TABLES_UP_TO(type, name, highest) \
  extern const type name##_baseline, name##_avx2, name##_avx512, name##_avx512bf16; \
  static inline const type *name(ty_isa isa) { \
    static const type *const tables[] = {&name##_baseline, &name##_avx2, &name##_avx512, &name##_##highest}; \
    return tables[isa]; \
  }
#else
#define TY_ISA_TABLES_UP_TO(type, name, highest) \
  extern const type name##_baseline; \
  static inline const type *name(ty_isa isa) { \
    (void)isa; \
    return &name##_baseline; \
  }
#endif

#define TY_ISA_TABLES(type, name) TY_ISA_TABLES_UP_TO(type, name, avx512)

/* For a file that uses the bfloat16 instructions. List it in BF16_KERNELS in src/cpu/build.mk. */
#define TY_ISA_TABLES_BF16(type, name) TY_ISA_TABLES_UP_TO(type, name, avx512bf16)

#endif
