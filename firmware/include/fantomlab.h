/* What a target may use. To declare other sizes, define them before including this file. */
#ifndef FANTOMLAB_H
#define FANTOMLAB_H

#include "prelude.h"

#ifndef TARGET_BLOCK_SIZE
#define TARGET_BLOCK_SIZE 16
#endif
#ifndef TARGET_KEY_SIZE
#define TARGET_KEY_SIZE 16
#endif
#ifndef TARGET_TWEAK_SIZE
#define TARGET_TWEAK_SIZE 0
#endif

#ifndef __ASSEMBLER__
#if TARGET_TWEAK_SIZE
#define TARGET_TWEAK_PARAMETER , const uint8_t tweak[TARGET_TWEAK_SIZE]
#else
#define TARGET_TWEAK_PARAMETER
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* A target defines one of these two. Each argument starts on a word boundary. */
void target_encrypt(uint8_t out[TARGET_BLOCK_SIZE], const uint8_t in[TARGET_BLOCK_SIZE],
                    const uint8_t key[TARGET_KEY_SIZE] TARGET_TWEAK_PARAMETER);

#ifdef SHARES
/* A value is the XOR of its shares. The tweak is public. */
void target_encrypt_masked(uint8_t out[SHARES][TARGET_BLOCK_SIZE],
                           const uint8_t in[SHARES][TARGET_BLOCK_SIZE],
                           const uint8_t key[SHARES][TARGET_KEY_SIZE] TARGET_TWEAK_PARAMETER);
#endif

/* Optional. It runs before the trigger rises, and the static variables that it fills reach the
 * call. A masked target's gets all shares of the key, one after the other. */
void target_setup(const uint8_t *key);

#ifdef __cplusplus
}
#endif

/* Marks the start of a round with a symbol, which costs no instruction. A round is counted each
 * time the next instruction runs, so that one must not be the head of an inner loop.
 * The host gets only the barrier: on macOS such a symbol would start a function of its own. */
#ifdef __thumb__
#define ROUND_MARK() __asm__ volatile("fantomlab_round_%=:" ::: "memory")
#else
#define ROUND_MARK() __asm__ volatile("" ::: "memory")
#endif

/* From here on, secret tracking takes these bytes to be secret, or public. Each is a branch over
 * four bytes that only the emulator reads, so it changes no data, on a board or on the host. */
#define lab_secret(pointer, bytes) LAB_DECLARE(pointer, bytes, "LabS")
#define lab_public(pointer, bytes) LAB_DECLARE(pointer, bytes, "LabP")
#ifdef __thumb__
#define LAB_DECLARE(pointer, bytes, mark)                                   \
    __extension__({                                                         \
        const volatile void *lab_pointer_ = (pointer);                      \
        size_t lab_bytes_ = (bytes);                                        \
        register const volatile void *lab_r0_ __asm__("r0") = lab_pointer_; \
        register size_t lab_r1_ __asm__("r1") = lab_bytes_;                 \
        __asm__ volatile("b 1f\n\t.ascii \"" mark "\"\n1:"                  \
                         :                                                  \
                         : "r"(lab_r0_), "r"(lab_r1_)                       \
                         : "memory");                                       \
    })
#else
#define LAB_DECLARE(pointer, bytes, mark) ((void)(pointer), (void)(bytes))
#endif

#define FANTOMLAB_INLINE static inline __attribute__((always_inline))

/* Gives x, but the compiler no longer knows how it was computed. Otherwise it may rewrite
 * (r ^ a0 & b1) ^ a1 & b0 as r ^ (a0 & b1 ^ a1 & b0), whose inner term is not masked. This fixes
 * which values exist, not which of them meet in a register or on a bus.
 * A macro, so that a leak is traced to the caller's line. */
#define value_barrier(x) VALUE_BARRIER(x, __COUNTER__)
#define VALUE_BARRIER(x, unique) VALUE_BARRIER_NAMED(x, unique)
#define VALUE_BARRIER_NAMED(x, unique)      \
    __extension__({                         \
        uint32_t value_##unique = (x);      \
        __asm__("" : "+r"(value_##unique)); \
        value_##unique;                     \
    })
#endif

#endif
