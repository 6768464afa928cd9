# The C side of fastlr/kernels/intrinsics.py, which says what each one means.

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
    void four_dots "fastlr_four_dots"(
        const void* values, Py_ssize_t start, Py_ssize_t stride, const double* weights,
        Py_ssize_t count, double* sums, Py_ssize_t step
    )
