"""Reading an utterance's input ahead of the model that needs it."""

from dataclasses import replace

from wl.data.dataset import Utterance


def with_features(utterance: Utterance) -> Utterance:
    return replace(utterance, features=utterance.load_features().detach)


def with_samples(utterance: Utterance) -> Utterance:
    return replace(utterance, samples=utterance.load_samples().view)
