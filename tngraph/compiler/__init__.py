"""Lowers an order to instructions. It is pure: it reads no clock, counter or process state."""
