"""Settings for reaching the model hub."""

LONGEST_WAIT_SECONDS = 86_400


def cap_hub_timeout() -> None:
    """Users of mirrors set HF_HUB_ETAG_TIMEOUT to decades, and httpcore2 2.19 overflows on more than 24 days."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT_SECONDS)
