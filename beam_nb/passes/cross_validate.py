"""Pass two of cross-validation: each row is scored by the models that have not seen its fold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.model.folds import FoldTotals
from beam_nb.model.history import History
from beam_nb.model.model import Model
from beam_nb.model.settings import Settings
from beam_nb.model.tuning import Candidate, by_itself, widened
from beam_nb.passes.folds import FoldModels, Plan, Trial, TrialScorer
from beam_nb.report.doubts import doubts_about
from beam_nb.sources.files.audit import Ledger, Receipt, lost, row_counts
from beam_nb.sources.files.blocks import Block
from beam_nb.sources.files.scan import Consumer, Used, scan
from beam_nb.sources.files.source import FileSource, Folds
from beam_nb.stats.totals import Totals


def summed_folds(summed: Totals, ledger: Ledger, source: FileSource, plan: Plan) -> tuple[Model, dict[str, Any]]:
    """Pass one's totals, in a model that only carries them. Refuses what pass two could not do."""
    totals = FoldTotals(summed)
    if len(totals.folds) < 2 or (isinstance(source.split, Folds) and totals.rows < source.split.count):
        raise InputError(
            "Cross-validation needs two folds or more, and a row for each. Check --folds or --fold-column."
        )
    whole = totals.without(None)
    model = Model(plan.schema, whole, plan.candidates[0].settings, {}, History())  # checks the labels and the prior
    ways = len({(candidate.ngrams, candidate.binary) for candidate in plan.candidates})
    needed = 16 * (len(whole.entries) + len(whole.terms)) * len(totals.folds) * len(plan.groups()) // ways
    if needed > limits.FOLD_MODELS_BYTES:
        raise InputError(
            f"The models of all the folds would take {needed / 2**30:.0f} GB, and the limit is "
            f"{limits.FOLD_MODELS_BYTES >> 30} GB. Use fewer folds, or a sample of the rows; "
            "with --tune, set some of --alpha, --family, --ngrams and --binary."
        )
    schema = replace(source.schema, case=source.schema.case or "keep")
    carrier = Model(schema, summed, Settings(), row_counts(ledger.rows), History(ledger.files))
    return carrier, {"warnings": [warning.to_json() for warning in doubts_about(model)]}


def cross_blocks(source: FileSource, blocks: Sequence[Block], models: FoldModels) -> tuple[list[Receipt], list[Trial]]:
    threads: list[TrialScorer] = []

    def new_consumer() -> Consumer:
        threads.append(trials := TrialScorer(models))

        def consume(batches: Iterator[Used], receipt: Receipt) -> None:
            trials.start_block()
            for batch, used, locate in batches:
                trials.add(batch, used, locate)

        return consume

    receipts = scan(source, blocks, new_consumer)
    return receipts, [Trial.total(parts) for parts in zip(*(thread.trials() for thread in threads), strict=True)]


def conclusion(trials: Sequence[Trial], ledger: Ledger, plan: Plan) -> tuple[Candidate, dict[str, Any]]:
    """The winner, and the result as `cv --json` prints it. Of equals, the one nearest the defaults wins."""
    if not trials or trials[0].evaluation.rows != ledger.rows["used"]:
        raise lost(f"the rows scored are not the {ledger.rows['used']:,} that were read")
    best = max(range(len(trials)), key=lambda number: trials[number].evaluation.correct)
    winner, trial = plan.candidates[best], trials[best]
    temperature = trial.calibration.temperature()
    result = trial.evaluation.located(ledger.first_lines).to_json(plan.detail, temperature) | {
        "folds": (trial.folds[1] / trial.folds[0]).tolist()
    }
    if len(trials) > 1:
        result["settings"] = winner.to_json(plan.schema)
        result["trials"] = [
            candidate.to_json(plan.schema) | {"accuracy": e.correct / e.rows, "log_loss": e.loss / e.rows}
            for candidate, e in zip(plan.candidates, (trial.evaluation for trial in trials), strict=True)
        ]
    if plan.calibrate:
        result["temperature"] = temperature
    return replace(winner, settings=replace(winner.settings, temperature=temperature)), result


def winning_model(summed: Model, plan: Plan, winner: Candidate) -> Model:
    schema, totals = by_itself(
        plan.schema, widened(plan.schema, plan.candidates), FoldTotals(summed.totals).without(None), winner
    )
    return Model(schema, totals.narrow(), winner.settings, summed.rows, summed.history)
