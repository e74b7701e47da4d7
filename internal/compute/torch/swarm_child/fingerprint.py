"""Measures what a script does, so that two workers' scripts can be compared. Package fingerprint does that."""

from __future__ import annotations

from .channel import Message
from .loss_probe import LossProbe
from .sample_probe import SampleProbe
from .script import Script
from .source import source_hash

METHOD = 1  # Checkpoints keep fingerprints, so raise this whenever the same script would measure otherwise.

# How long each probe may go on, in seconds. It then finishes the batch in hand.
TRAIN_SECONDS, EVAL_SECONDS, LOSS_SECONDS = 2.0, 1.0, 10.0


def fingerprint(script: Script) -> Message:
    source = source_hash(script.path)  # before a probe can make the script import more
    train, held_out = SampleProbe(script, "train"), SampleProbe(script, "eval")
    loss = LossProbe(script)
    generators = script.device.random_state()
    try:
        probes = train.measure(TRAIN_SECONDS) + held_out.measure(EVAL_SECONDS)
        probes += loss.measure(held_out if len(script.eval_set) else train, LOSS_SECONDS, training=False)
        probes += loss.measure(train, LOSS_SECONDS, training=True)
    finally:
        script.device.set_random_state(generators)
    return {"method": METHOD, "source": source, "classes": loss.classes, "probes": probes}
