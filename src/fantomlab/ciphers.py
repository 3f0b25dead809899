"""NumPy reference models with named intermediate values."""

from fantomlab._ciphers import Cipher, add_cipher, cipher_names, get_cipher

__all__ = ["Cipher", "add_cipher", "cipher_names", "get_cipher"]
