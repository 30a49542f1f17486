"""`beam-nb update`."""

from argparse import Namespace

from beam_nb.cli.change import apply, change_by_rows, start_change
from beam_nb.errors import InputError, RunError, counted, quoted_list, warn
from beam_nb.features.label_sets import unsplit_labels
from beam_nb.model.combining import summed
from beam_nb.model.model import Model
from beam_nb.model.recognising import KnownFiles, request_of
from beam_nb.model.rewrites import Rewrites
from beam_nb.model.unseen import UnseenValues
from beam_nb.sources.files.audit import Progress
from beam_nb.sources.files.identity import stamp_of

_AGAIN = "Give --again to add the same rows once more."


def _check_labels(model: Model, part: Model) -> None:
    new = sorted(set(part.labels) - set(model.labels))
    if model.schema.several_labels and (unsplit := unsplit_labels(new, model.labels)):
        raise InputError(f"{unsplit} If it is one new label, give --new-classes.")
    if {label.lower() for label in model.labels}.isdisjoint(label.lower() for label in part.labels):
        raise InputError(
            f"The model knows none of these labels.\n  the rows have: {quoted_list(part.labels)}\n"
            f"  the model has: {quoted_list(model.labels)}\n"
            "Map one spelling to the other with --relabel OLD=NEW, or give --new-classes if they are new classes."
        )


def run(arguments: Namespace) -> None:
    job, before, source = start_change(arguments)
    files = [file for file in source.files() if file.size]
    known = KnownFiles(before.history, source)
    held: dict[int, Progress] = {}
    repeats, erased, new = [], [], []
    for file in files:
        in_a_folder = file.path not in source.patterns
        if arguments.again:
            new.append(file)
        elif in_a_folder and before.history.requests and before.history.has_served(request_of(file)):
            held[stamp_of(file)] = Progress(file.size)
            erased.append(file.path)
        elif progress := known.held_part(file):
            held[stamp_of(file)] = progress
            if progress.offset == file.size:
                repeats.append(file.path)
            else:
                new.append(file)
                job.console.note(f"{file.path} has grown: its first {counted(progress.lines, 'line')} are passed over.")
        else:
            new.append(file)
    whole_files = [] if arguments.again else [file for file in new if stamp_of(file) not in held]
    rewrites = Rewrites(source, whole_files, before.history.files, known.unclaimed())
    if repeats:
        job.console.note(f"The rows of {quoted_list(repeats, 3, 200)} were added already. {_AGAIN}")
    if repeats and (held_out := before.rows.get("held_out")):
        warn(
            f"Training held {counted(held_out, 'row')} out to test on. They were never added, and an update with the "
            "same file does not add them. To use every row, train without --holdout."
        )
    if erased:
        job.console.note(f"Left out {quoted_list(erased, 3, 200)}, which the model was told to forget. {_AGAIN}")

    def change(model: Model, part: Model) -> Model:
        meanwhile = model.history.inputs() - before.history.inputs()
        # A model of format 1, or one built in Python, knows its rows only by their sums.
        by_sums = bool(model.history.batches) and part.totals.digest() in model.history.batches
        if not arguments.again and (by_sums or part.history.inputs() <= meanwhile):
            job.console.note(f"These rows were added already. {_AGAIN}")
            return model
        if not arguments.again and part.history.inputs() & meanwhile:
            raise RunError("Another update added some of these files meanwhile. Nothing was changed; run it again.")
        if not arguments.new_classes:
            _check_labels(model, part)
        UnseenValues.among(part, model).warn(model)
        rewrites.check(part.rows["read"])
        history = model.history.with_departed(set(rewrites.departed)).joined(part.history)
        if history.requests:
            history = history.without_requests([request_of(file) for file in new])
        return summed(model, part, history, model.settings.updated(job.options))

    if files and not new:
        apply(job.console, arguments, arguments.model, lambda model: model)
    else:
        change_by_rows(job, source, held, change)
