"""Round constants."""


def lfsr6(rounds: int) -> list[int]:
    """Those of GIFT and Skinny."""
    values = [0]
    for _ in range(rounds):
        c = values[-1]
        values.append(c << 1 & 0x3F | (c >> 5 ^ c >> 4 ^ 1) & 1)
    return values[1:]
