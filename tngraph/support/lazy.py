"""`functools.cached_property` without the lock that it has in Python 3.11.

That lock is shared by all instances, so threads wait on it, and a forked child may find it held.
"""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
