"""Circuits with published verdicts, from the tightPROVE and Tornado articles."""

from fantomlab._masking.circuits._fantomas import s_box
from fantomlab.masking import circuit, function, repeat

# Boyar and Peralta's AES S-box, and the PRESENT S-box of Courtois, Hulme and Mourouzis.
AES = """
a1=x4^x2 a2=x7^x1 a3=x7^x4 a4=x7^x2 a5=x6^x5 a6=a5^x0 a7=a6^x4 a8=a2^a1 a9=a6^x7 a10=a6^x1
a11=a10^a4 a12=x3^a8 a13=a12^x2 a14=a12^x6 a15=a13^x0 a16=a13^a5 a17=a14^a3 a18=x0^a17 a19=a16^a17
a20=a16^a4 a21=a5^a17 a22=a2^a21 a23=x7^a21 m1=a8&a13 m2=a11&a15 b1=m2^m1 m3=a7&x0 b2=m3^m1
m4=a2&a21 m5=a10&a6 b3=m5^m4 m6=a9&a18 b4=m6^m4 m7=a3&a17 m8=a1&a19 b5=m8^m7 m9=a4&a16 b6=m9^m7
b7=b1^b5 b8=b2^b6 b9=b3^b5 b10=b4^b6 b11=b7^a14 b12=b8^a20 b13=b9^a22 b14=b10^a23 b15=b11^b12
m10=b11&b13 b16=b14^m10 m11=b15&b16 b17=m11^b12 b18=b13^b14 b19=b12^m10 m12=b19&b18 b20=m12^b14
b21=b13^b20 b22=b16^b20 m13=b14&b22 b23=m13^b21 b24=b16^m13 m14=b17&b24 b25=b15^m14 b26=b25^b23
b27=b17^b20 b28=b17^b25 b29=b20^b23 b30=b27^b26 m15=b29&a13 m16=b23&a15 m17=b20&x0 m18=b28&a21
m19=b25&a6 m20=b17&a18 m21=b27&a17 m22=b30&a19 m23=b26&a16 m24=b29&a8 m25=b23&a11 m26=b20&a7
m27=b28&a2 m28=b25&a10 m29=b17&a9 m30=b27&a3 m31=b30&a1 m32=b26&a4 c1=m30^m31 c2=m25^m26
c3=m20^m28 c4=m24^m25 c5=m17^m27 c6=m17^m20 c7=m22^m23 c8=m15^m18 c9=m21^m22 c10=m31^m32
c11=m27^c3 c12=c5^c8 c13=m19^c1 c14=m18^c9 c15=c1^c12 c16=m29^c12 c17=c7^c13 c18=c4^c13
c19=m19^c14 c20=c16^c17 c21=m16^c18 y7=c14^c18 y1=~(c11^c17) y0=~(c3^c15) c22=c19^c20 y4=c8^c21
y3=c6^c21 y2=c2^c20 y6=~(c19^y4) y5=~(c10^c22)
"""
PRESENT = """
a=x1^x2 g1=x2&a b=x3^g1 y0=x0^b g2=a&b c=a^y0 d=x2^g2 e=~(x0^d) g3=x0|d g4=c|e y1=c^g3 y3=y1^e
y2=b^g4
"""


def s_box_circuit(name, bits):
    size = 4 if name == "present" else 8

    def from_gates(x):
        wires = {f"x{index}": word for index, word in enumerate(x)}
        exec("\n".join({"aes": AES, "present": PRESENT}[name].split()), wires)
        return [wires[f"y{index}"] for index in range(size)]

    return circuit(bits=bits, words={"x": size})(s_box if name == "fantomas" else from_gates)


@circuit(bits=1)
def example1(a, b):
    return a & (a ^ b)


@circuit(bits=1)
def example2(a, b, c):
    return [a & b, (a ^ b) & (b ^ c), (a ^ b) & c]


@circuit(bits=1)
def example2_repaired(a, b, c):
    return [a & b.refresh(), (a ^ b) & (b ^ c), (a ^ b) & c]


@circuit(bits=32)
def ace_f(x):
    return (x.rotate_left(5) & x) ^ x.rotate_left(1)


@circuit(bits=32)
def ace_f_left(x):
    return (x.rotate_left(5).refresh() & x) ^ x.rotate_left(1)


@circuit(bits=32)
def ace_f_right(x):
    return (x.rotate_left(5) & x.refresh()) ^ x.rotate_left(1)


def clyde(rounds):
    """Without keys and constants, in steps of two rounds."""

    def spread(w):
        g = w ^ w.rotate_right(3) ^ w.rotate_right(12) ^ w.rotate_right(15) ^ w.rotate_right(17)
        return g, g ^ g.rotate_left(1)

    @function
    def l_box(p, q):
        (gp, hp), (gq, hq) = spread(p), spread(q)
        return (
            gp ^ hp.rotate_right(15) ^ hq.rotate_right(26),
            gq ^ hq.rotate_right(15) ^ hp.rotate_right(25),
        )

    def one_round(x):
        y0, y1 = x[1] ^ (x[0] & x[3]), x[2] ^ (x[0] & x[1])
        return [*l_box(y0, y1), *l_box(x[3] ^ (y0 & y1), x[0] ^ (x[3] & y1))]

    @circuit(bits=32, words={"block": 4, "key": 4})
    def cipher(block, key):
        def step(x):
            return [a ^ b for a, b in zip(one_round(one_round(x)), key, strict=True)]

        return one_round(block) if rounds == 1 else repeat(step, block, rounds // 2)

    return cipher


def gimli(rounds):
    @function
    def column(a, b, c):
        a, b = a.rotate_left(24), b.rotate_left(9)
        return b ^ c ^ (a & b) << 3, a ^ b ^ (a | c) << 1, a ^ c << 1 ^ (b & c) << 2

    @circuit(bits=32, words={"block": 12})
    def permutation(block):
        s = list(block)
        for r in range(24, 24 - rounds, -1):
            for j in range(4):
                s[j::4] = column(*s[j::4])
            if r % 2 == 0:
                s[:4] = [s[j ^ (1 + r % 4 // 2)] for j in range(4)]
        return s

    return permutation
