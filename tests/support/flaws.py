"""Masked targets in C that add the key share by share, and then do something more."""

_TEMPLATE = """{defines}
#include "fantomlab.h"
#include <string.h>
typedef volatile uint32_t W;
#define IN(s, i) (((const W *)in[s])[i])
#define KEY(s, i) (((const W *)key[s])[i])
{before}
__attribute__((noinline)) static void add_key(W *o, const W *a, const W *k)
{{
    for (volatile int i = 0; i < 4; i++)
        o[i] = a[i] ^ k[i];
}}
void target_encrypt_masked(uint8_t out[SHARES][16], const uint8_t in[SHARES][16],
                           const uint8_t key[SHARES][16] TARGET_TWEAK_PARAMETER)
{{
    W sink __attribute__((unused));
    for (volatile int s = 0; s < SHARES; s++)
        add_key((W *)out[s], (const W *)in[s], (const W *)key[s]);
{more}
}}
"""
UNMASK = "sink = KEY(0, 1) ^ KEY(1, 1); /* planted */"
REJECT = "uint32_t r;\ndo r = random_word() & 255; while (r >= 200);\nsink = r;\n"


def key_addition(folder, more="", before="", *, tweak=False):
    path = folder / "own.c"
    defines = "#define TARGET_TWEAK_SIZE 16" if tweak else ""
    path.write_text(_TEMPLATE.format(defines=defines, before=before, more=more))
    return path


def assembly(code, *words):
    """`words` are %0, %1 and so on. r4 and r5 are free."""
    inputs = ", ".join(f'"l"({word})' for word in words)
    return f'__asm__ volatile("{code}" :: {inputs} : "r4", "r5", "cc", "memory");'
