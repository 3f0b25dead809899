"""S-boxes masked as polynomials over GF(2^n), in C.

The methods are those that Goudarzi and Rivain compare in "How Fast Can Higher-Order Masking Be in
Software?".
"""
