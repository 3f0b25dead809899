/* What the harness asks of a board. The build defines CLOCK_HZ, BAUD and TRIGGER_PIN. */
#ifndef HAL_H
#define HAL_H

#include <stdbool.h>
#include <stdint.h>

enum rng_state { RNG_ABSENT, RNG_OK, RNG_FAILED };

/* Writing `high` to `port` raises the trigger, and writing zero there must move no pin. `low` goes
 * to the address that the board's description gives. measure.S relies on this layout. */
struct trigger {
    volatile uint32_t *port;
    uint32_t high, low;
};

extern const struct trigger hal_trigger;

/* Never hangs: without the scope's clock, the board carries on with its own. */
void hal_init(void);
bool hal_clock_is_external(void);

uint8_t hal_read(void);
void hal_write(uint8_t byte);

/* The cycles between a restart of SysTick and this reading of it; all ones if it has wrapped. */
uint32_t hal_elapsed_cycles(uint32_t systick);

/* Sets *word only if the result is RNG_OK. */
enum rng_state hal_random(uint32_t *word);

/* The status and data registers on a board that has an RNG. */
#define HAL_RNG ((const volatile struct rng_registers *)0x50060804)

#endif
