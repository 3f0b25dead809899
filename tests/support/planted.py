"""Masked targets with a known flaw, or none. The flaws are in assembly, which compilers keep."""

from support.targets import write_target

SHARE_WISE = """
for (unsigned s = 0; s < SHARES; s++)
    for (unsigned i = 0; i < 16; i++)
        ((volatile uint8_t *)out[s])[i] = (uint8_t)value_barrier(in[s][i] ^ key[s][i]);
"""


def _two_shares(code, source):
    return (
        f'__asm__ volatile("{code}" :: "l"({source}[0]), "l"({source}[1]) '
        ': "r3", "r4", "r5", "cc"); /* planted */\n'
    )


def clean(folder):
    return write_target(folder, SHARE_WISE, masked=True)


def unmasks(folder, source="in"):
    """Recombines one byte."""
    flaw = _two_shares("ldrb r4, [%0]; ldrb r5, [%1]; eors r4, r5", source)
    return write_target(folder, SHARE_WISE + flaw, masked=True)


def shares_meet_in_latch_b(folder):
    code = "ldr r4, [%0]; ldr r5, [%1]; movs r3, #0; ands r3, r4; ands r3, r5"
    return write_target(folder, SHARE_WISE + _two_shares(code, "in"), masked=True)


def ignores_the_switch(folder, *, marks):
    """After its first round, it masks with the generator's state, which masks-off leaves alone."""
    body = f"""
    const volatile uint32_t *state = (const uint32_t *)(harness_job + 32 * SHARES);
    uint32_t x = *(const uint32_t *)in[0];
    for (volatile unsigned round = 0; round < 4; round++) {{
        {"ROUND_MARK();" if marks else ""}
        for (volatile unsigned i = 0; i < 40; i++)
            *(volatile uint32_t *)out[0] = x = value_barrier(x << 1 | x >> 31);
        x ^= state[round];
    }}"""
    return write_target(folder, body, masked=True, before="extern uint8_t harness_job[];")
