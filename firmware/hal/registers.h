/* Access to peripherals, on any board. */
#include "hal/hal.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define BIT(n) (1u << (n))

static void modify(volatile uint32_t *reg, uint32_t mask, uint32_t value)
{
    *reg = (*reg & ~mask) | value;
}

/* The including file defines PATIENCE. */
static bool wait_for(volatile uint32_t *reg, uint32_t mask, uint32_t value)
{
    for (unsigned tries = 0; tries < PATIENCE; tries++)
        if ((*reg & mask) == value)
            return true;
    return false;
}
