# The C side of fastlr/kernels/intrinsics.py, which says what each one means.

from libc.stdint cimport int64_t


cdef extern from "<math.h>" nogil:
    double exp(double x)
    double expm1(double x)
    double log(double x)
    double log1p(double x)
    double sqrt(double x)
    double fabs(double x)
    double fma(double a, double b, double c)
    double copysign(double size, double sign)
    double power "pow"(double base, double exponent)
    bint isfinite(double x)

cdef extern from "<sched.h>" nogil:
    void yield_core "sched_yield"()

# Macros, so that one declaration serves every element type.
cdef extern from * nogil:
    """
    #define fastlr_wide(x) ((double)(x))
    #define fastlr_index(x) ((Py_ssize_t)(x))
    #define fastlr_at(array, k) ((double*)(array) + (k))
    #define fastlr_value_at(values, k) (sizeof(*(values)) == 1 ? 1.0 : (double)(values)[k])
    /* GCC drops a function that only prefetches, unless it also has this empty statement. */
    #define fastlr_prefetch(array, k) \
        ({ if (sizeof(*(array)) > 1) { __builtin_prefetch((array) + (k)); __asm__(""); } })
    static inline double fastlr_power_of_two(double exponent) {
        union { double real; unsigned long long bits; } x = {exponent + 4503599627371519.0};
        x.bits <<= 52;
        return x.real;
    }
    #define fastlr_load_acquire(array, k) __atomic_load_n((array) + (k), __ATOMIC_ACQUIRE)
    #define fastlr_store_release(array, k, x) __atomic_store_n((array) + (k), x, __ATOMIC_RELEASE)
    #define fastlr_fetch_add(array, k, x) __atomic_fetch_add((array) + (k), x, __ATOMIC_ACQ_REL)
    #define fastlr_compare_exchange(array, k, old, new) \
        __sync_bool_compare_and_swap((array) + (k), old, new)
    #ifdef __x86_64__
    #define fastlr_pause() __builtin_ia32_pause()
    #elif defined(__aarch64__)
    #define fastlr_pause() __asm__ __volatile__("yield")
    #else
    #define fastlr_pause()
    #endif
    /* GCC's own loop starts with tests for overlap, which is slow for a few classes. */
    typedef double fastlr_four __attribute__((vector_size(32), aligned(8), may_alias));
    typedef double fastlr_two __attribute__((vector_size(16), aligned(8), may_alias));
    #define fastlr_add_lanes(SUM) \
        Py_ssize_t j = 0; \
        for (; j + 4 <= count; j += 4) *(fastlr_four*)(t + j) += SUM(fastlr_four); \
        if (count & 2) { *(fastlr_two*)(t + j) += SUM(fastlr_two); j += 2; } \
        if (count & 1) t[j] += SUM(double);
    #define fastlr_one_term(T) (a * *(const T*)(p + j))
    #define fastlr_four_terms(T) (fastlr_one_term(T) + b * *(const T*)(q + j) \
        + c * *(const T*)(r + j) + d * *(const T*)(s + j))
    static inline void fastlr_add_one(double* t, Py_ssize_t count, double a, const double* p) {
        fastlr_add_lanes(fastlr_one_term)
    }
    static inline void fastlr_add_four(
        double* t, Py_ssize_t count, double a, const double* p,
        double b, const double* q, double c, const double* r, double d, const double* s
    ) {
        fastlr_add_lanes(fastlr_four_terms)
    }
    /* BLAS takes Fortran's order, so it is asked for C' = B' A'. */
    #define fastlr_gemm(address, ta, tb, m, n, k, alpha, a, a0, as, b, b0, bs, beta, c, c0, cs) ({ \
        int i_[] = {(int)(n), (int)(m), (int)(k), (int)(bs), (int)(as), (int)(cs)}; \
        __typeof__(*(c)) r_[] = {(__typeof__(*(c)))(alpha), (__typeof__(*(c)))(beta)}; \
        typedef const void* p_; \
        ((void (*)(p_, p_, p_, p_, p_, p_, p_, p_, p_, p_, p_, void*, p_))(address))( \
            (tb) ? "T" : "N", (ta) ? "T" : "N", i_, i_ + 1, i_ + 2, r_, (b) + (b0), i_ + 3, \
            (a) + (a0), i_ + 4, r_ + 1, (c) + (c0), i_ + 5); })
    #ifdef __AVX__
    #define FASTLR_LANES 4
    #define fastlr_lanes(p) ((fastlr_vector){(p)[0], (p)[1], (p)[2], (p)[3]})
    #define fastlr_sum(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
    #else
    #define FASTLR_LANES 2
    #define fastlr_lanes(p) ((fastlr_vector){(p)[0], (p)[1]})
    #define fastlr_sum(v) ((v)[0] + (v)[1])
    #endif
    typedef double fastlr_vector __attribute__((vector_size(8 * FASTLR_LANES)));
    #define fastlr_dense_dot(values, start, weights, count) ({ \
        __typeof__(&*(values)) x_ = (values) + (start); \
        __typeof__(&*(weights)) w_ = (weights); \
        Py_ssize_t j_ = 0, n_ = (count); \
        fastlr_vector sums_[4] = {{0}}; \
        for (; j_ + 4 * FASTLR_LANES <= n_; j_ += 4 * FASTLR_LANES) \
            _Pragma("GCC unroll 4") for (int r_ = 0; r_ < 4; r_++) \
                sums_[r_] += fastlr_lanes(x_ + j_ + r_ * FASTLR_LANES) \
                    * fastlr_lanes(w_ + j_ + r_ * FASTLR_LANES); \
        for (; j_ + FASTLR_LANES <= n_; j_ += FASTLR_LANES) \
            sums_[0] += fastlr_lanes(x_ + j_) * fastlr_lanes(w_ + j_); \
        double total_ = fastlr_sum((sums_[0] + sums_[1]) + (sums_[2] + sums_[3])); \
        for (; j_ < n_; j_++) total_ += (double)x_[j_] * w_[j_]; \
        total_; })
    #define fastlr_square_sum(values, start, count) \
        fastlr_dense_dot(values, start, (values) + (start), count)
    #define fastlr_four_dots(values, start, stride, weights, count, sums, step) ({ \
        const double* w_ = (weights); \
        Py_ssize_t j_ = 0, n_ = (count); \
        fastlr_vector even_[4] = {{0}}, odd_[4] = {{0}}; \
        for (; j_ + 2 * FASTLR_LANES <= n_; j_ += 2 * FASTLR_LANES) \
            _Pragma("GCC unroll 4") for (int r_ = 0; r_ < 4; r_++) { \
                __typeof__(&*(values)) x_ = (values) + (start) + r_ * (stride) + j_; \
                even_[r_] += fastlr_lanes(x_) * fastlr_lanes(w_ + j_); \
                odd_[r_] += fastlr_lanes(x_ + FASTLR_LANES) \
                    * fastlr_lanes(w_ + j_ + FASTLR_LANES); \
            } \
        double total_[4]; \
        _Pragma("GCC unroll 4") for (int r_ = 0; r_ < 4; r_++) \
            total_[r_] = fastlr_sum(even_[r_] + odd_[r_]); \
        for (; j_ < n_; j_++) \
            _Pragma("GCC unroll 4") for (int r_ = 0; r_ < 4; r_++) \
                total_[r_] += (values)[(start) + r_ * (stride) + j_] * w_[j_]; \
        _Pragma("GCC unroll 4") for (int r_ = 0; r_ < 4; r_++) (sums)[r_ * (step)] = total_[r_]; })
    """
    double power_of_two "fastlr_power_of_two"(double exponent)
    double wide "fastlr_wide"(double x)
    Py_ssize_t index "fastlr_index"(Py_ssize_t x)
    Py_ssize_t whole "fastlr_index"(double x)
    double* at "fastlr_at"(const double* array, Py_ssize_t k)
    double value_at "fastlr_value_at"(const void* values, Py_ssize_t k)
    void prefetch "fastlr_prefetch"(const void* array, Py_ssize_t k)
    Py_ssize_t load_acquire "fastlr_load_acquire"(const int64_t* array, Py_ssize_t k)
    void store_release "fastlr_store_release"(int64_t* array, Py_ssize_t k, int64_t x)
    Py_ssize_t fetch_add "fastlr_fetch_add"(int64_t* array, Py_ssize_t k, int64_t x)
    bint compare_exchange "fastlr_compare_exchange"(
        int64_t* array, Py_ssize_t k, int64_t old, int64_t new
    )
    void pause "fastlr_pause"()
    void add_one "fastlr_add_one"(double* target, Py_ssize_t count, double a, const double* first)
    void add_four "fastlr_add_four"(
        double* target, Py_ssize_t count, double a, const double* first, double b,
        const double* second, double c, const double* third, double d, const double* fourth
    )
    void gemm "fastlr_gemm"(
        Py_ssize_t address, bint transpose_a, bint transpose_b,
        Py_ssize_t m, Py_ssize_t n, Py_ssize_t k, double alpha,
        const void* a, Py_ssize_t a_start, Py_ssize_t a_stride,
        const void* b, Py_ssize_t b_start, Py_ssize_t b_stride, double beta,
        void* c, Py_ssize_t c_start, Py_ssize_t c_stride
    )
    double dense_dot "fastlr_dense_dot"(
        const void* values, Py_ssize_t start, const double* weights, Py_ssize_t count
    )
    double square_sum "fastlr_square_sum"(const void* values, Py_ssize_t start, Py_ssize_t count)
    void four_dots "fastlr_four_dots"(
        const void* values, Py_ssize_t start, Py_ssize_t stride, const double* weights,
        Py_ssize_t count, double* sums, Py_ssize_t step
    )
