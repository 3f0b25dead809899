/* The trigger window. ARMv6-M instructions only, so that one routine serves every core.
 *
 * At the rising edge, the registers, flags, buses and the target's stack hold the same values in
 * every trace. The scrub takes hundreds of cycles, which on a board also lets the supply settle
 * after the inputs were handled.
 *
 * The build describes the call with these, in terms of the macros below:
 *   COPIES                 a `copy` for each argument that is changed in place
 *   SETUP, SETUP_WORDS     the set-up function, if there is one, and a `pass` for each argument
 *   ENTRY, WORDS, INPUTS   the function; its pointers and constants; and its inputs by value
 *   FRAME, SETUP_FRAME     the bytes of arguments on the stack
 *   RETURNED               where the returned word goes, if it is wanted */

#define SYSTICK_VALUE 0xE000E018

    .syntax unified
    .thumb

    .macro word register, value, is_input, extend
    ldr     \register, =\value
    .if \is_input
    ldr     \register, [\register]
    .endif
    .ifnb \extend
    \extend \register, \register
    .endif
    .endm

    /* Argument `number` is `value`, or the word at that address. `spare` is a free register. */
    .macro pass number, spare, value, is_input=0, extend
    .if \number < 4
    word    r\number, \value, \is_input, \extend
    .else
    word    \spare, \value, \is_input, \extend
    str     \spare, [sp, #4 * (\number - 4)]
    .endif
    .endm

    /* An input must not meet the next, or the target's first word, on a bus or in a latch. */
    .macro forget
    ldr     r5, [sp, #FRAME]        /* Public, and in RAM, which has a bus of its own. */
    eors    r5, r5
    str     r5, [r4]                /* Zero sets and clears no pin. */
    .endm

    /* A load reaches only 1 KB ahead for its constant. */
    .macro constants
    b       .Lafter\@
    .ltorg
.Lafter\@:
    .endm

    .macro copy to, from, end
    ldr     r0, =\to
    ldr     r1, =\from
    ldr     r2, =\end
1:  ldmia   r1!, {r3}
    stmia   r0!, {r3}
    cmp     r1, r2
    blo     1b
    .endm

    .macro frame size
    ldr     r1, =__target_stack_top - \size
    mov     sp, r1
    .endm

    /* From `start` up to r1, the top of the stack. */
    .macro scrub start
    ldr     r0, =\start
    movs    r4, #0
    movs    r5, #0
    movs    r6, #0
    movs    r7, #0
1:  stmia   r0!, {r4-r7}
    cmp     r0, r1
    blo     1b

    mov     r8, r7
    mov     r9, r7
    mov     r10, r7
    mov     r11, r7
    mov     r12, r7
    mov     lr, r7
#ifdef __ARM_FP
    subs    r0, #128
    vldmia  r0, {s0-s31}
    vmsr    fpscr, r7
#endif
#if defined SIGNATURE_SIZE && defined __ARM_FEATURE_DSP
    msr     APSR_nzcvqg, r7
#elif defined SIGNATURE_SIZE && defined __ARM_FEATURE_QBIT
    msr     APSR_nzcvq, r7
#endif
    .endm

    .section .text.harness_measure, "ax", %progbits
    .global harness_measure
    .type harness_measure, %function
    .thumb_func
harness_measure:
    push    {r4-r7, lr}
    mov     r4, r8
    mov     r5, r9
    mov     r6, r10
    mov     r7, r11
    push    {r4-r7}

    /* The target gets a stack of its own, at the same address whichever command called it. */
    mov     r0, sp
    ldr     r1, =__target_stack_top
    str     r0, [r1]
    mov     sp, r1
    scrub   __scrub_start

#ifdef SIGNATURE_SIZE
    /* Nothing before this depends on the job, so the emulator starts each one here. */
    .global harness_start
harness_start:
#endif
    COPIES
#ifdef SETUP
    frame   SETUP_FRAME
    SETUP_WORDS
    bl      SETUP
    frame   0
    scrub   __setup_scrub_start
#endif
#if FRAME
    frame   FRAME
#endif

    ldr     r0, =hal_trigger
    ldmia   r0!, {r4-r6}            /* port, high, low */
    WORDS
#ifdef SIGNATURE_SIZE
    movs    r7, #0
#endif
    adds    r7, r7, r7              /* Sets all four flags, the operand latches and the ALU. */
    ldr     r7, =SYSTICK_VALUE      /* Sets the read bus; the stores set the other two. */

    str     r7, [r7]                /* Any write restarts the count. */
    str     r5, [r4]
    INPUTS
    bl      ENTRY
#ifdef RETURNED
    ldr     r5, =RETURNED
    str     r5, [r5]                /* The word must not meet the target's last store on the bus. */
    str     r0, [r5]
#endif
    str     r6, [r4, #FALL_OFFSET]  /* Some chips clear pins in a register of their own. */
    ldr     r0, [r7]

    ldr     r1, [sp, #FRAME]
    mov     sp, r1
    pop     {r4-r7}
    mov     r8, r4
    mov     r9, r5
    mov     r10, r6
    mov     r11, r7
    pop     {r4-r7, pc}
    .ltorg
    .size harness_measure, . - harness_measure
