/* One vector type and its primitives: the only place that names an instruction set.
 *
 * Cython is told that `vec` is a double, so its arithmetic compiles to SIMD. The kernels are built
 * with FASTLSQ_VECTORS, once per instruction set. Every other module sees one lane, and so runs
 * the same inline code as plain scalars.
 */
#ifndef FASTLSQ_VEC_H
#define FASTLSQ_VEC_H

#include <math.h>
#include <stdint.h>

#if !defined(FASTLSQ_VECTORS)
#define LANES 1
#elif defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif

#if LANES > 2
#include <immintrin.h>
#endif

#define PRIMITIVE static inline __attribute__((always_inline, unused))
#define EACH_LANE(expression) \
    vec out; \
    for (int i = 0; i < LANES; i++) LANE(out, i) = (expression); \
    return out

#if LANES == 1
typedef double vec;
typedef int64_t bits;
#define LANE(v, i) (v)
#else
/* Aligned like a double, so that a pointer to any double is a pointer to a vec. */
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef int64_t bits __attribute__((vector_size(8 * LANES)));
#define LANE(v, i) (v)[i]
#endif

PRIMITIVE bits as_bits(vec v) { union { vec v; bits b; } u = {.v = v}; return u.b; }
PRIMITIVE vec as_vec(bits b) { union { vec v; bits b; } u = {.b = b}; return u.v; }

/* The same value, but the compiler cannot fuse the product that made it into a later sum. */
PRIMITIVE vec rounded(vec v) {
#if defined(__x86_64__)
    __asm__("" : "+v"(v));
#elif defined(__aarch64__)
    __asm__("" : "+w"(v));
#else
    __asm__("" : "+m"(v));
#endif
    return v;
}

PRIMITIVE vec splat(double x) { return x - (vec){0}; }
PRIMITIVE double lane(vec v, int i) { (void)i; return LANE(v, i); }
PRIMITIVE vec vabs(vec v) { return as_vec(as_bits(v) & INT64_MAX); }

#if LANES == 8
PRIMITIVE vec vsqrt(vec v) { return _mm512_sqrt_pd(v); }
PRIMITIVE vec vmin(vec a, vec b) { return _mm512_min_pd(a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return _mm512_max_pd(a, b); }
PRIMITIVE int lanes_less(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
PRIMITIVE vec where_less(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_blend_pd(lanes_less(a, b), no, yes);
}
PRIMITIVE vec load_doubles(const double *p, int count) {
    return _mm512_maskz_loadu_pd((1 << count) - 1, p);
}
PRIMITIVE vec load_floats(const float *p, int count) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1 << count) - 1, p));
}
PRIMITIVE void store_doubles(double *p, vec v, int count) {
    _mm512_mask_storeu_pd(p, (1 << count) - 1, v);
}
#define FOR_LANES(f, w, o) \
    f(0, w, o), f(1, w, o), f(2, w, o), f(3, w, o), f(4, w, o), f(5, w, o), f(6, w, o), f(7, w, o)
#elif LANES == 4
PRIMITIVE vec vsqrt(vec v) { return _mm256_sqrt_pd(v); }
PRIMITIVE vec vmin(vec a, vec b) { return _mm256_min_pd(a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return _mm256_max_pd(a, b); }
PRIMITIVE int lanes_less(vec a, vec b) { return _mm256_movemask_pd((vec)(a < b)); }
PRIMITIVE vec where_less(vec a, vec b, vec yes, vec no) {
    return _mm256_blendv_pd(no, yes, (vec)(a < b));
}
PRIMITIVE __m256i first_lanes(int count) { return (__m256i)((bits){0, 1, 2, 3} < count); }
PRIMITIVE vec load_doubles(const double *p, int count) {
    return count == 4 ? *(const vec *)p : (vec)_mm256_maskload_pd(p, first_lanes(count));
}
PRIMITIVE vec load_floats(const float *p, int count) {
    __m128i mask = _mm_cmplt_epi32(_mm_setr_epi32(0, 1, 2, 3), _mm_set1_epi32(count));
    return _mm256_cvtps_pd(count == 4 ? _mm_loadu_ps(p) : _mm_maskload_ps(p, mask));
}
#define FOR_LANES(f, w, o) f(0, w, o), f(1, w, o), f(2, w, o), f(3, w, o)
#else
PRIMITIVE vec vsqrt(vec v) { EACH_LANE(sqrt(lane(v, i))); }
PRIMITIVE vec where_less(vec a, vec b, vec yes, vec no) {
#if LANES == 1
    return a < b ? yes : no;
#else
    bits mask = as_bits(rounded((vec)(a < b))); /* GCC 12 crashes on some masks that it can see */
    return as_vec((mask & as_bits(yes)) | (~mask & as_bits(no)));
#endif
}
PRIMITIVE vec vmin(vec a, vec b) { EACH_LANE(lane(a, i) < lane(b, i) ? lane(a, i) : lane(b, i)); }
PRIMITIVE vec vmax(vec a, vec b) { EACH_LANE(lane(a, i) > lane(b, i) ? lane(a, i) : lane(b, i)); }
PRIMITIVE int lanes_less(vec a, vec b) {
    int set = 0;
    for (int i = 0; i < LANES; i++) set |= (lane(a, i) < lane(b, i)) << i;
    return set;
}
PRIMITIVE vec load_doubles(const double *p, int count) { EACH_LANE(i < count ? p[i] : 0.0); }
PRIMITIVE vec load_floats(const float *p, int count) { EACH_LANE(i < count ? p[i] : 0.0); }
#define FOR_LANES(f, w, o) f(0, w, o), f(1, w, o)
#endif

#if LANES < 8
PRIMITIVE void store_doubles(double *p, vec v, int count) {
    for (int i = 0; i < LANES; i++) if (i < count) p[i] = lane(v, i);
}
#endif

/* Cut a and b into groups of `width` lanes, and take their even (or odd) groups in turn. For each
 * width this is one instruction, and only the wider ones cross the halves of a register. */
#define SOURCE(i, width, odd) (((i & width ? LANES + i - width : i) + odd * width) % (2 * LANES))
#if LANES == 1
#define SHUFFLE(a, b, width, odd) ((void)(b), (a))
#elif defined(__clang__)
#define SHUFFLE(a, b, width, odd) __builtin_shufflevector(a, b, FOR_LANES(SOURCE, width, odd))
#else
#define SHUFFLE(a, b, width, odd) __builtin_shuffle(a, b, (bits){FOR_LANES(SOURCE, width, odd)})
#endif
#define GROUPS(a, b, width, odd) \
    (width == 1 ? SHUFFLE(a, b, 1, odd) : width == 2 ? SHUFFLE(a, b, 2, odd) : SHUFFLE(a, b, 4, odd))
PRIMITIVE vec evens(vec a, vec b, int width) { return GROUPS(a, b, width, 0); }
PRIMITIVE vec odds(vec a, vec b, int width) { return GROUPS(a, b, width, 1); }

PRIMITIVE vec load_integers(const int64_t *p, int count) {
#if LANES > 2
    return __builtin_convertvector(as_bits(load_doubles((const double *)p, count)), vec);
#else
    EACH_LANE(i < count ? (double)p[i] : 0.0);
#endif
}

/* The exponent field, read and written through the low bits of 2^52 + n. */
PRIMITIVE vec power_of_two(vec n) { return as_vec(as_bits(n + (0x1p52 + 1023)) << 52); }
PRIMITIVE vec exponent_of(vec v) {
    return as_vec((as_bits(v) >> 52) | as_bits(splat(0x1p52))) - (0x1p52 + 1023);
}

/* a b - product exactly, where product is a b rounded. Without FMA this is Dekker's splitting. */
PRIMITIVE vec product_error(vec a, vec b, vec product) {
#if LANES == 8
    return _mm512_fmsub_pd(a, b, product);
#elif LANES == 4
    return _mm256_fmsub_pd(a, b, product);
#elif defined(__FP_FAST_FMA) || defined(__aarch64__)
    EACH_LANE(fma(lane(a, i), lane(b, i), -lane(product, i)));
#else
    /* Round to 26 bits on the bits themselves. Multiplying by 2^27 + 1 could overflow. */
    vec a_high = as_vec((as_bits(a) + (1 << 26)) >> 27 << 27), a_low = a - a_high;
    vec b_high = as_vec((as_bits(b) + (1 << 26)) >> 27 << 27), b_low = b - b_high;
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low;
#endif
}

#if defined(__x86_64__)
#define cpu_has(feature) __builtin_cpu_supports(feature)
#define cpu_pause() __builtin_ia32_pause()
#else
#define cpu_has(feature) 0
#define cpu_pause() ((void)0)
#endif
#define cpu_has_avx2() (cpu_has("avx2") && cpu_has("fma"))
#define cpu_has_avx512() (cpu_has("avx512f") && cpu_has("avx512dq") && cpu_has("avx512vl"))

#endif
