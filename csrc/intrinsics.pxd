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
    """
    double power_of_two "fastlr_power_of_two"(double exponent)
    double wide "fastlr_wide"(double x)
    Py_ssize_t index "fastlr_index"(Py_ssize_t x)
    Py_ssize_t whole "fastlr_index"(double x)
    double* at "fastlr_at"(const double* array, Py_ssize_t k)
    double value_at "fastlr_value_at"(const void* values, Py_ssize_t k)
    void prefetch "fastlr_prefetch"(const void* array, Py_ssize_t k)
