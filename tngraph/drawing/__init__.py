"""Pictures, through matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("pictures need matplotlib: pip install matplotlib") from error
