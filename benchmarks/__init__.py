"""Each stage timed beside its peers. docs/performance.md has the command and the results."""

from wl.runtime.hub import cap_hub_timeout

cap_hub_timeout()  # the peers fetch their models themselves
