/* Chooses at run time between the AVX2 and the portable build of a loop. Both are compiled from one source. */
#ifndef NB_CPU_H
#define NB_CPU_H
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the kernels read text eight bytes at a time, lowest byte first"
#endif

#define NB_INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)
#include <immintrin.h>
#define NB_X86 1
#define NB_AVX2 __attribute__((target("avx2,fma,bmi,bmi2,popcnt")))
/* Call with the GIL held, so that no other thread is changing the environment. */
static inline int nb_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2") &&
           !getenv("BEAM_NB_PORTABLE");
}
#else
#define NB_AVX2
static inline int nb_has_avx2(void) { return 0; }
#endif

#define NB_LIST(...) __VA_ARGS__
/* Given name_body(avx2, ...), defines name(avx2, ...), which dispatches to one of two copies of that body. `avx2` is a
   constant in each copy, so the body's tests of it cost nothing. */
#define NB_BOTH_PATHS(type, name, parameters, arguments)                                                              \
    static NB_AVX2 __attribute__((flatten)) type name##_avx2 parameters { return name##_body(1, NB_LIST arguments); } \
    static inline type name(int avx2, NB_LIST parameters) {                                                           \
        return avx2 ? name##_avx2 arguments : name##_body(0, NB_LIST arguments);                                      \
    }

#define NB_ONES 0x0101010101010101ULL /* times a byte, this repeats the byte eight times */

NB_INLINE uint64_t nb_load8(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

#ifdef NB_X86
static inline NB_AVX2 uint64_t nb_matches_avx2(const uint8_t *at, uint8_t byte) {
    __m256i pattern = _mm256_set1_epi8((char)byte);
    uint32_t low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)at), pattern));
    uint32_t high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)(at + 32)), pattern));
    return low | (uint64_t)high << 32;
}
#endif

/* Returns a mask with bit i set if at[i] equals `byte`, for 64 bytes. */
NB_INLINE uint64_t nb_matches(int avx2, const uint8_t *at, uint8_t byte) {
#ifdef NB_X86
    if (avx2) return nb_matches_avx2(at, byte);
#endif
    uint64_t bits = 0;
    for (int i = 0; i < 8; i++) {
        uint64_t word = nb_load8(at + 8 * i) ^ NB_ONES * byte;
        /* Set the high bit of each zero byte, and then gather those eight bits with one multiplication. */
        uint64_t zeros = ~(((word & NB_ONES * 0x7f) + NB_ONES * 0x7f) | word) & NB_ONES * 0x80;
        bits |= ((zeros >> 7) * 0x0102040810204080ULL >> 56) << 8 * i;
    }
    return bits;
}
#endif
