"""Keep libraries quiet, and turn the failures a user can fix into one line."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from wl.runtime.allocator import collect_garbage_seldom, keep_freed_memory
from wl.schema.errors import WlError

OUT_OF_MEMORY = (
    "out of memory: free the device or choose smaller models; "
    "in training, try train.batch_tokens=1024 train.checkpointing=true, or llm.four_bit=true in a new folder"
)


@contextmanager
def explained() -> Iterator[None]:
    """Set WL_DEBUG=1 to see warnings and tracebacks instead."""
    keep_freed_memory()
    collect_garbage_seldom()
    if os.environ.get("WL_DEBUG"):
        yield
        return
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    try:
        yield
    except WlError as error:
        sys.exit(f"wl: {error}")
    except OSError as error:
        sys.exit(f"wl: {error.filename}: {error.strerror}" if error.filename else f"wl: {error}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error):
            sys.exit(f"wl: {OUT_OF_MEMORY}")
        raise
