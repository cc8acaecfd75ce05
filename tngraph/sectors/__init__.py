"""Charges, the legs that carry them, and arithmetic on the blocks that they allow."""
