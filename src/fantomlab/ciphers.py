"""NumPy reference models with named intermediate values."""

from fantomlab._ciphers import Cipher, cipher_names, get_cipher

__all__ = ["Cipher", "cipher_names", "get_cipher"]
