"""A limit on how often each client may do something."""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class RateLimit:
    """At most ``count`` calls by a client in any ``seconds``. It is for the event loop's thread alone."""

    count: int
    seconds: float = 60.0
    clock: Callable[[], float] = time.monotonic
    _calls: OrderedDict[str, deque[float]] = field(default_factory=OrderedDict)

    def wait(self, client: str) -> int:
        """Count a call and return 0, or return the seconds until the client may call again."""
        now = self.clock()
        while self._calls and next(iter(self._calls.values()))[-1] <= now - self.seconds:
            self._calls.popitem(last=False)
        calls = self._calls.setdefault(client, deque(maxlen=self.count))
        if len(calls) == self.count and calls[0] > now - self.seconds:
            return math.ceil(calls[0] + self.seconds - now)
        calls.append(now)
        self._calls.move_to_end(client)
        return 0
