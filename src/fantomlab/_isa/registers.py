"""The core's registers, and the conditions on its flags."""

SP, LR, PC = 13, 14, 15
REGISTER_NAMES = (*(f"r{number}" for number in range(SP)), "sp", "lr", "pc")
REGISTER_NUMBERS = {name: number for number, name in enumerate(REGISTER_NAMES)}
REGISTER_COUNT = PC
"""r0 to lr. The engines keep the program counter apart."""
WORD = 0xFFFFFFFF

CONDITIONS = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
ALWAYS = len(CONDITIONS)
