/* rgmon's C and C++ interface.
 *
 * A program that includes this header needs no library to link or run. The calls do nothing and
 * return 0 until rgmon is linked in or preloaded.
 *
 * Each function returns 0, or -1 with errno set. All may be called from any thread.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef RGMON_H
#define RGMON_H

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the profile now, and keeps profiling. */
__attribute__((weak)) int rgmon_dump(void);

/* Forgets everything recorded so far, in regions too. */
__attribute__((weak)) int rgmon_reset(void);

/* Gives what all threads do from now until the matching end its own files, NAME.gmon.out and
 * NAME.rgmon.pb. Regions may nest and overlap, and one entered again accumulates.
 *
 * EINVAL: the name is not 1 to 100 letters, digits, '_', '-', '+' and '.', or starts with '.' or '-'.
 */
__attribute__((weak)) int rgmon_region_begin(const char *name);

/* EINVAL: no region of this name is open. */
__attribute__((weak)) int rgmon_region_end(const char *name);

#ifdef __cplusplus
}
#endif

/* The rest of the C part finds the library. A non-PIE link settles a weak symbol for good, so there
 * only dlsym sees a preloaded one. */

#define RGMON_INLINE_ static __inline__ __attribute__((always_inline, no_instrument_function, unused))

#ifdef __cplusplus
#define RGMON_NULL_ nullptr
#define RGMON_CAST_(type, value) reinterpret_cast<type>(value)
extern "C" {
#else
#define RGMON_NULL_ ((void *)0)
#define RGMON_CAST_(type, value) (__extension__(type)(value))
#endif

__attribute__((weak)) void *rgmon_dlsym_(void *, const char *) __asm__("dlsym");
__attribute__((weak)) char *rgmon_dlerror_(void) __asm__("dlerror");

#ifdef __cplusplus
}
#endif

/* `cache` points at itself once the search has failed. */
RGMON_INLINE_ void *rgmon_find_(void **cache, const char *symbol) {
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!found) {
        found = rgmon_dlsym_ ? rgmon_dlsym_(RGMON_NULL_, symbol) : RGMON_NULL_;
        if (!found) {
            if (rgmon_dlsym_ && rgmon_dlerror_)
                rgmon_dlerror_();
            found = cache;
        }
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    }
    return found == cache ? RGMON_NULL_ : found;
}

#define RGMON_FORWARD_(function, parameters, arguments)                          \
    RGMON_INLINE_ int function##_if_present_ parameters {                        \
        static void *cache;                                                      \
        void *found;                                                             \
        if (function)                                                            \
            return function arguments;                                           \
        found = rgmon_find_(&cache, #function);                                  \
        return found ? RGMON_CAST_(int(*) parameters, found) arguments : 0;      \
    }

RGMON_FORWARD_(rgmon_dump, (void), ())
RGMON_FORWARD_(rgmon_reset, (void), ())
RGMON_FORWARD_(rgmon_region_begin, (const char *name), (name))
RGMON_FORWARD_(rgmon_region_end, (const char *name), (name))

#define rgmon_dump() rgmon_dump_if_present_()
#define rgmon_reset() rgmon_reset_if_present_()
#define rgmon_region_begin(name) rgmon_region_begin_if_present_(name)
#define rgmon_region_end(name) rgmon_region_end_if_present_(name)

#ifdef __cplusplus
#define RGMON_UNSEEN_ __attribute__((always_inline, no_instrument_function))

namespace rgmon {

/* A region that lasts as long as this object. */
class Region {
  public:
    RGMON_UNSEEN_ explicit Region(const char *name) noexcept : name_(), open_(rgmon_region_begin(name) == 0) {
        /* A copy, as the name may come from a temporary string. */
        for (unsigned index = 0; open_ && name && name[index] && index + 1 < sizeof name_; index++)
            name_[index] = name[index];
    }

    RGMON_UNSEEN_ ~Region() {
        if (open_)
            rgmon_region_end(name_);
    }

    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;

    /* False if the region could not begin; errno then says why. */
    RGMON_UNSEEN_ explicit operator bool() const noexcept { return open_; }

  private:
    char name_[101];
    bool open_;
};

/* Calls `callable` inside a region, and returns what it returns. */
template <class Callable>
RGMON_UNSEEN_ inline auto profile(const char *name, Callable &&callable) -> decltype(static_cast<Callable &&>(callable)()) {
    Region region(name);
    return static_cast<Callable &&>(callable)();
}

} /* namespace rgmon */
#endif

#endif
