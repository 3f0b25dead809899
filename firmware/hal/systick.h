/* The cycle counter of any Cortex-M. Include it after registers.h. */
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)

enum { SYSTICK_ENABLE = BIT(0), CORE_CLOCK = BIT(2), COUNTFLAG = BIT(16), SYSTICK_TOP = 0xFFFFFF };

static void start_cycle_counter(void)
{
    SYSTICK_RELOAD = SYSTICK_TOP;
    SYSTICK_CONTROL = SYSTICK_ENABLE | CORE_CLOCK;
}

uint32_t hal_elapsed_cycles(uint32_t systick)
{
    return SYSTICK_CONTROL & COUNTFLAG ? UINT32_MAX : -systick & SYSTICK_TOP;
}
