/* What Python needs beside a target, in the same shared library. */
#include "../../random/xoshiro.h"
#include "../cpu.h"

typedef void block_function(uint8_t *out, const uint8_t *in, const uint8_t *key);
typedef void tweaked_function(uint8_t *out, const uint8_t *in, const uint8_t *key, const uint8_t *);

extern uint32_t binding_generator[4];
extern uint64_t binding_words_drawn;
unsigned binding_features(void);
void binding_each_block(void (*function)(void), uint8_t *out, const uint8_t *in, size_t count,
                        size_t block_size, const uint8_t *keys, size_t key_stride,
                        const uint8_t *tweak);
void binding_count_cycles(uint64_t cycles);

uint32_t binding_generator[4];
uint64_t binding_words_drawn;

uint32_t random_word(void)
{
    binding_words_drawn++;
    return xoshiro_next(binding_generator);
}

unsigned binding_features(void) { return cpu_features(); }

#ifdef _WIN32
/* What Windows calls in a library that is linked without the C library. True lets it load. */
int binding_entry(void);
int binding_entry(void) { return 1; }
#endif

/* `tweak` is null for a target that takes none. */
void binding_each_block(void (*function)(void), uint8_t *out, const uint8_t *in, size_t count,
                        size_t block_size, const uint8_t *keys, size_t key_stride,
                        const uint8_t *tweak)
{
    for (; count--; out += block_size, in += block_size, keys += key_stride)
        if (tweak)
            ((tweaked_function *)function)(out, in, keys, tweak);
        else
            ((block_function *)function)(out, in, keys);
}

/* Takes about that many cycles of the core, whatever its clock: each step waits for the last. */
void binding_count_cycles(uint64_t cycles)
{
    uint64_t x = cycles;
    for (; cycles >= 8; cycles -= 8) {
#define STEP x += cycles; __asm__ volatile("" : "+r"(x), "+r"(cycles))
        STEP; STEP; STEP; STEP; STEP; STEP; STEP; STEP;
    }
}
