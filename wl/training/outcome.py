"""What a run settles once its models are trained: its baseline, its selection and the reach of its domain."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wl.asr.checkpoint import whisper_config
from wl.asr.languages import COMMON_SHARE
from wl.correction.components import LIST_KEYS, WRITING, component_needs, load_components
from wl.correction.corrector import is_silent
from wl.correction.domain import CONFIDENCE_QUANTILES, Domain, fit_clear_cost
from wl.correction.pipeline import Pipeline
from wl.correction.pool import Pool
from wl.correction.run import Outcome, Plan, weights_path
from wl.correction.selection import untrained
from wl.data.dataset import Utterance
from wl.data.tensors import read_notes
from wl.runtime.progress import notify, progress
from wl.scoring.errors import corpus_unit, corpus_wer
from wl.training.sharding import map_over_ranks
from wl.training.weighting import calibrated, cost, fit_selection, lead

CLEAR_LEAD = 1.645  # standard errors: one-sided 95 %
STRAY_SHARE = 0.02  # a language in fewer rows than this is taken to have been detected by mistake
POOL_ROWS = 64  # dev rows between updates of the progress bar
SYSTEMS = {"list": "first_pass", "encoder": "encoder", **{name: name for name in WRITING}}  # as reports name them


def fit_outcome(plan: Plan, dev: Sequence[Utterance], folder: Path) -> Outcome:
    references = [plan.style.target(utterance.row.text or "") for utterance in dev]
    unit = corpus_unit(references)
    if not plan.config.selection:
        first_pass = corpus_wer(references, [utterance.row.first_pass for utterance in dev])
        llm = read_notes(weights_path(folder, "llm"))["dev_wer"]
        return Outcome(selection=None, dev_wer={"first_pass": first_pass, "llm": llm}, unit=unit)

    needs = component_needs(plan)
    pools = _pools(Pipeline(plan.config.pool, load_components(plan, folder, needs)), dev)
    best = _best_untrained(plan, pools, references)
    plain_pools = Pipeline(plan.config.pool, load_components(plan, folder, {"list", best})).pools(dev)
    baseline = calibrated(untrained(best), plain_pools, references)
    selection = fit_selection(pools, references, needs, best)
    if selection is None:
        system = "the first pass" if best == "list" else f"untuned {plan.config.audio.encoder}"
        notify(f"Nothing clearly beat {system} on dev, so this run returns {system}. More rows would help.")

    outputs = {system: [pool.favourite(name) for pool in pools] for name, system in SYSTEMS.items() if name in needs}
    choices = list(map(selection.choose, pools) if selection else map(baseline.choose, plain_pools))
    low, usual = np.quantile([choice.confidence for choice in choices], CONFIDENCE_QUANTILES).tolist()
    outputs["corrected"] = [
        "" if is_silent(each.row) else text for each, (text, _, _) in zip(dev, choices, strict=True)
    ]
    wers = {system: corpus_wer(references, texts) for system, texts in outputs.items()}
    return Outcome(
        selection=selection or baseline,
        baseline=baseline,
        dev_wer=wers,
        confidences=(low, usual),
        clear_cost=fit_clear_cost(choices, [pool.best(best) for pool in pools], references),
        unit=unit,
    )


def noting_languages(outcome: Outcome, spoken: Sequence[str], earlier: Outcome | None) -> Outcome:
    """`spoken` has each row's. A continued run keeps those of the `earlier` one."""
    shares = {code: count / len(spoken) for code, count in Counter(spoken).most_common()}
    languages = [code for code, share in shares.items() if share >= STRAY_SHARE]
    expected = [*languages[:1], *(code for code in languages if shares[code] >= COMMON_SHARE)]
    if earlier:
        languages += [code for code in earlier.languages if code not in languages]
        expected += earlier.expected_languages
    rare = [code for code in languages if code not in expected]
    return outcome.updated({"languages": languages, "rare_languages": rare})


def describe_domain(plan: Plan, outcome: Outcome, learned: Sequence[Utterance]) -> Domain | None:
    if outcome.baseline is None or outcome.baseline == outcome.selection:
        return None
    rows = [utterance.row for utterance in learned]
    lists = (getattr(row, LIST_KEYS[outcome.baseline.leader]) for row in rows)
    transcripts = [plan.style.candidate(hypotheses[0].text) if hypotheses else "" for hypotheses in lists]
    return Domain.of([row.text or "" for row in rows], transcripts)


def _pools(pipeline: Pipeline, dev: Sequence[Utterance]) -> list[Pool]:
    def light_pools(utterances: Sequence[Utterance]) -> list[Pool]:
        pools = pipeline.pools(utterances)
        for pool in pools:
            pool.utterance = Utterance(pool.utterance.row)  # without what the models cached, to pass between ranks
        return pools

    pools: list[Pool] = []
    with progress("Scoring dev", len(dev), "rows") as advance:
        for start in range(0, len(dev), POOL_ROWS):
            pools += map_over_ranks(light_pools, dev[start : start + POOL_ROWS], None)
            advance(len(pools) - start)
    return pools


def _best_untrained(plan: Plan, pools: Sequence[Pool], references: Sequence[str]) -> str:
    """The larger Whisper, or the user's own recogniser, unless dev clearly prefers the other."""
    if not plan.nbest or "encoder" not in pools[0].proposals:
        return "list"
    widths = [whisper_config(str(name)).d_model for name in (plan.nbest.asr, plan.nbest.encoder)]
    likelier, other = ("encoder", "list") if widths[1] > widths[0] else ("list", "encoder")
    costs = {
        name: list(map(cost, references, (pool.favourite(name) for pool in pools), strict=True))
        for name in (likelier, other)
    }
    return other if lead(costs[other], costs[likelier]) > CLEAR_LEAD else likelier
